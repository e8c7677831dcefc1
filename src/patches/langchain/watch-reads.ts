import type { RailCheck } from '../../telemetry/check.js'
import type { Untyped } from '../patch.js'

/**
 * Finds out what a hook checks, by giving it stand-ins that note when their text is read. Its options
 * are hidden in a closure, and a direction that is off returns what a passed check does.
 */
export function watchReads(messages: Untyped[]) {
  const read = new Map<Untyped, unknown>()
  const originals = new Map<Untyped, Untyped>()
  const standIns = messages.map((message) => {
    const standIn = new Proxy(message, {
      get(_, key) {
        const value = message[key]
        if ((key === 'content' || key === 'text') && value?.length) read.set(message, value)
        return value
      },
    })
    originals.set(standIn, message)
    return standIn
  })

  function target(): Omit<RailCheck, 'name'> | undefined {
    // After a tool the hook reads the user's message again, but only the results are new.
    const results = [...read.keys()].filter(({ type }) => type === 'tool')
    const checked = results.length > 0 ? results : [...read.keys()]
    if (checked.length === 0) return undefined
    const texts = checked.map((message) => read.get(message))
    const content = texts.filter((text) => typeof text === 'string').join('\n')
    if (results.length === 0)
      return { type: checked[0].type === 'ai' ? 'output' : 'input', content }
    const only = results.length === 1 ? results[0] : {}
    return { type: 'tool_result', content, toolName: only.name, toolCallId: only.tool_call_id }
  }
  return { standIns, target, toOriginal: (message: Untyped) => originals.get(message) ?? message }
}
