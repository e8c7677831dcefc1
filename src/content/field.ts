import type { Mask } from './masks.js'
import type { Role } from './message-texts.js'
import type { ToolCall } from './messages.js'
import { joinPlaces, type Place } from './places.js'

export interface FieldOptions {
  readonly role: Role
  /** What a message says, what stands beside that, a tool call's arguments, or a request's setting. */
  readonly kind: 'said' | 'beside' | 'call' | 'setting'
  /** Its message, unless it stands outside the messages. */
  readonly index?: number | undefined
  /** The call that it holds the arguments of, or that it answers. */
  readonly call?: { readonly call: ToolCall } | undefined
  /** Set if a part of it cannot be read. */
  readonly problem?: TypeError | undefined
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
  /** What makes `text` of `original`. It is `undefined` once a rail that is no detector has rewritten the text. */
  masks: readonly Mask[] | undefined = []

  readonly #options: FieldOptions
  readonly #places: readonly Place[]
  #place: Place | undefined
  #came: Original | undefined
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

  get text(): string {
    return this.#rewrite ?? this.original.text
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

  /** Puts `text` in the place of each of its parts. */
  replace(text: string): void {
    if (this.text === text) return
    for (const place of this.#places) place.set(text)
    this.#rewrite = this.#places.map(() => text).join('\n')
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
