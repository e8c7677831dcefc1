import { afterAll, afterEach, vi } from 'vitest'

/** Files share a worker, so what one test replaced would reach whichever file runs next. */
afterEach(() => {
  vi.unstubAllEnvs()
  vi.restoreAllMocks()
  vi.useRealTimers()
})

/** Test files share the frameworks that they load. Each gets railtrace afresh. */
afterAll(() => {
  globalThis[Symbol.for('railtrace.patches')]?.copies.clear()
  globalThis[Symbol.for('railtrace.warnings')]?.clear()
  delete globalThis[Symbol.for('railtrace.settings')]
  vi.resetModules()
})
