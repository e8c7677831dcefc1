/** A model's reply in the neutral shape that the engine checks. `S` is the adapter's own part. */
import type { ToolCall } from '../content/messages.js'

interface Carried<S> {
  /** What the adapter made this part from. The engine hands it back untouched. */
  readonly source?: S | undefined
  /** Set by the engine when a rail rewrote this part. Its `source` then holds the old text. */
  readonly changed?: boolean
}

export type Part<S> = Carried<S> &
  (
    | { readonly type: 'text'; readonly text: string }
    /** With an `id`, it is one piece of a block that is being streamed. */
    | { readonly type: 'reasoning'; readonly text: string; readonly id?: string }
    /** Ends a streamed block. It is `changed` unless all of that block has left as it came. */
    | { readonly type: 'reasoning_end'; readonly id: string }
    | { readonly type: 'tool_call'; readonly call: ToolCall }
    /** Passed through, unless output rails would block or rewrite its `text`. */
    | { readonly type: 'other'; readonly text?: string }
    /** Holds nothing that the model wrote, so a stream hands it on at once. */
    | { readonly type: 'notice' }
  )

export function joinText(parts: readonly Part<unknown>[]): string {
  return parts.map((part) => (part.type === 'text' ? part.text : '')).join('')
}

export function listToolCalls(parts: readonly Part<unknown>[]): ToolCall[] {
  return parts.filter((part) => part.type === 'tool_call').map(({ call }) => call)
}
