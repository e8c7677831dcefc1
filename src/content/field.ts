import { digest } from '../util/digest.js'
import type { Mask } from './masks.js'
import type { Role } from './message-texts.js'
import type { ToolCall } from './messages.js'
import { joinPlaces, type Place } from './places.js'

export interface FieldOptions {
  readonly role: Role
  /**
   * What a message says, what stands beside that, or a tool call's arguments. Or, outside the messages: the
   * definition of a tool or of the reply's format, what identifies the end user, or any other setting.
   */
  readonly kind: 'said' | 'beside' | 'call' | 'definition' | 'identity' | 'setting'
  /** Its message, unless it stands outside the messages. */
  readonly index?: number | undefined
  /** The call that it holds the arguments of, or that it answers. */
  readonly call?: { readonly call: ToolCall } | undefined
  /** Set if a part of it cannot be read. */
  readonly problem?: TypeError | undefined
  /** Set if it is the text of one PDF, which a rewrite then takes the place of. */
  readonly isFile?: boolean
  readonly onSet?: (() => void) | undefined
}

/** A text before any rewrite, and where its parts begin if it has several. */
export interface Original {
  readonly text: string
  readonly starts?: readonly number[] | undefined
}

/** One text that rails check, and its place in the adapter's own copy of the request. */
export class Field {
  readonly role: Role
  readonly kind: FieldOptions['kind']
  readonly index: number | undefined
  readonly problem: TypeError | undefined
  /**
   * The masks that turn `original` into `text`. It is `undefined` once a rail that is no detector has rewritten
   * the text.
   */
  masks: readonly Mask[] | undefined = []

  readonly #options: FieldOptions
  readonly #places: readonly Place[]
  #place: Place | undefined
  #came: Original | undefined
  #digest: string | undefined
  #rewrite: string | undefined

  constructor(places: readonly Place[], options: FieldOptions) {
    this.role = options.role
    this.kind = options.kind
    this.index = options.index
    this.problem = options.problem
    this.#options = options
    this.#places = places
  }

  get original(): Original {
    if (this.#came) return this.#came
    const texts = this.#places.map(({ text }) => text)
    let next = 0
    const starts =
      texts.length > 1 ? texts.map(({ length }) => (next += length + 1) - length - 1) : undefined
    return (this.#came = { text: texts.join('\n'), starts })
  }

  /** A digest of the text before any rewrite. */
  get digest(): string {
    return (this.#digest ??= digest(this.original.text))
  }

  get text(): string {
    return this.#rewrite ?? this.original.text
  }

  /** Whether the field configures the request, as a tool's definition does. Such a field cannot be left out. */
  get isSetting(): boolean {
    return this.index === undefined && this.role === 'system'
  }

  get isFile(): boolean {
    return this.#options.isFile === true
  }

  get toolCall(): ToolCall | undefined {
    return this.#options.call?.call
  }

  set(text: string, masks?: readonly Mask[]): void {
    if (text === this.text) return
    this.#rewrite = text
    this.masks = masks
    ;(this.#place ??= joinPlaces(this.#places)).set(text)
    this.#options.onSet?.()
  }

  get isChanged(): boolean {
    return this.#rewrite !== undefined && this.#rewrite !== this.original.text
  }

  /** The texts of its parts, before any rewrite. */
  get parts(): string[] {
    const { text, starts = [0] } = this.original
    return starts.map((start, at) => text.slice(start, (starts[at + 1] ?? text.length + 1) - 1))
  }

  /** Each of its parts as it is now, to be checked by itself. */
  toParts(): Field[] {
    return this.#places.map(({ text }) => new Field([{ text, set() {} }], this.#options))
  }

  /** Its first `count` parts, and the rest. */
  split(count: number): [Field, Field] {
    const toField = (places: Place[]) => new Field(places, this.#options)
    return [toField(this.#places.slice(0, count)), toField(this.#places.slice(count))]
  }

  /** Puts `text` in the place of each of its parts, or of those that `only` marks. */
  replace(text: string, only?: readonly boolean[]): void {
    const before = this.text
    for (const [at, place] of this.#places.entries()) if (only?.[at] !== false) place.set(text)
    this.#rewrite = this.#places.map((place) => place.text).join('\n')
    if (this.#rewrite === before) return
    this.masks = undefined
    this.#options.onSet?.()
  }

  /** The field as it is now, for a monitor, which reads it later. */
  snapshot(): Field {
    const { toolCall } = this
    const copy = new Field([], { ...this.#options, call: toolCall && { call: toolCall } })
    copy.#came = this.original
    copy.#rewrite = this.#rewrite
    copy.masks = this.masks
    return copy
  }
}
