import { findUntraced } from '../../telemetry/trace-rail.js'
import { peek } from '../../util/peek.js'
import { warnOnce } from '../../util/terminal.js'
import { patch, type Untyped } from '../patch.js'
import { hookFor } from './checks.js'

/** Each hooked guardrail, and how many runs are using it. */
const hooked = new WeakMap<object, { runs: number; undo: () => void }>()

/**
 * The guardrails that one run has met. They are the application's own objects, with no class to
 * patch, so each is hooked while a run needs it and is as it was afterwards.
 */
export class RunGuardrails {
  readonly #held = new Set<object>()
  #released = false

  hold(method: 'execute' | 'run', ...lists: unknown[]): void {
    if (this.#released) return
    for (const guardrail of lists.flat() as Untyped[]) {
      const check = peek(guardrail, method)
      if (typeof check !== 'function' || this.#held.has(guardrail)) continue
      if (findUntraced(check) || findUntraced(peek(guardrail, 'guardrailFunction'))) continue
      try {
        const entry = hooked.get(guardrail) ?? {
          runs: 0,
          undo: patch([guardrail, method, hookFor(peek(guardrail, 'name'))]),
        }
        entry.runs++
        hooked.set(guardrail, entry)
        this.#held.add(guardrail)
      } catch {
        warnOnce(
          'a frozen guardrail of @openai/agents is not traced: wrap its function in traceRail',
        )
      }
    }
  }

  release(): void {
    this.#released = true
    for (const guardrail of this.#held) {
      const entry = hooked.get(guardrail)
      if (!entry || --entry.runs > 0) continue
      hooked.delete(guardrail)
      entry.undo()
    }
    this.#held.clear()
  }
}
