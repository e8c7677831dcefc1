import { afterAll, vi } from 'vitest'

/** Test files share the frameworks that they load. Each gets railtrace afresh. */
afterAll(() => {
  globalThis[Symbol.for('railtrace.patches')]?.copies.clear()
  globalThis[Symbol.for('railtrace.warnings')]?.clear()
  delete globalThis[Symbol.for('railtrace.settings')]
  vi.resetModules()
})
