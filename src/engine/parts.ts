/** A model's reply in the neutral shape that the engine checks. `S` is the adapter's own part. */
import type { ToolCall } from '../content/messages.js'

interface Carried<S> {
  /** What the adapter made this part from. The engine hands it back untouched. */
  readonly source?: S | undefined
  /** Names the text, reasoning or tool call that this part is a piece of. */
  readonly block?: unknown
  /** Set by the engine when a rail rewrote this part, or emptied it. Its `source` holds the old text. */
  readonly changed?: boolean
  /** Set if tokens get their values back in this text, as in a citation. */
  readonly restores?: boolean | undefined
}

/** The engine hands parts back in the order in which they came. */
export type Part<S> = Carried<S> &
  (
    | {
        readonly type: 'text'
        readonly text: string
        /** The blocks of one choice are checked joined. */
        readonly choice?: number | undefined
        /** Whether the checked start of this text may be sent before the rest. Default: it is sent only as a whole. */
        readonly divisible?: 'always' | 'before a block'
      }
    /**
     * If it is `sealed`, a rewrite marks all its pieces as changed, so that the adapter can leave a signed block
     * out.
     */
    | { readonly type: 'reasoning'; readonly text: string; readonly sealed?: boolean }
    /** Ends a streamed block of reasoning. It is `changed` if any of that block was. */
    | { readonly type: 'end' }
    /** One that `hasRun` at the provider does not wait for the rest of the reply. */
    | {
        readonly type: 'tool_call'
        readonly call: ToolCall
        readonly hasRun?: boolean | undefined
        /** Set if the provider will run it from its own copy, so that it cannot be edited. */
        readonly isFixed?: boolean
      }
    /** Waits for the tool call of its block. If that was rewritten, it comes back with that `call`. */
    | { readonly type: 'tool_piece'; readonly call?: ToolCall }
    /** Text beside the reply, such as a citation. If a rail would block it, it is emptied. */
    | { readonly type: 'other'; readonly text: string }
    /** A text of the request that the reply repeats. It has been checked already. */
    | { readonly type: 'echo'; readonly text: string }
    /** Holds nothing to check. */
    | { readonly type: 'notice' }
  )

export function joinText(parts: readonly Part<unknown>[]): string {
  let text = ''
  for (const part of parts) if (part.type === 'text' && !part.choice) text += part.text
  return text
}

export function listToolCalls(parts: readonly Part<unknown>[]): ToolCall[] {
  return parts.filter((part) => part.type === 'tool_call').map(({ call }) => call)
}

export function withText<P extends { text: string }>(part: P, text: string): P {
  return text === part.text ? part : { ...part, text, changed: true }
}
