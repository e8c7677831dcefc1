import { type Context, createContext, Script } from 'node:vm'
import { Fault } from '../verdict/fault.js'

/** On a shorter text, a search whose time grows with the square, or the cube, of the length is still quick. */
const MIN_LIMITED = { quadratic: 4000, other: 500 }
const LIMIT_MS = 1000
/** A search gets that time again for each text of this length, which is far more than a plain one needs. */
const CHARACTERS_A_LIMIT = 4_000_000
let limited: { script: Script; context: Context } | undefined

/** Ends a search that takes too long, as one for `/\w+@/` does in a very long word. Only `node:vm` can stop an expression. */
export function limitTime(length: number, search: () => void, isQuadratic: boolean): void {
  // Workers have no such module, and limit each request's time themselves.
  if (length < MIN_LIMITED[isQuadratic ? 'quadratic' : 'other'] || 'WebSocketPair' in globalThis) {
    search()
    return
  }
  const timeout = Math.round(LIMIT_MS * (1 + length / CHARACTERS_A_LIMIT))
  limited ??= { script: new Script('search()'), context: createContext() }
  try {
    limited.script.runInContext(Object.assign(limited.context, { search }), { timeout })
  } catch (error) {
    if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error
    throw new Fault(
      'RailTimeoutError',
      `a pattern took more than ${timeout} ms: bound its quantifiers, as in {1,64}`,
    )
  } finally {
    limited.context.search = undefined
  }
}
