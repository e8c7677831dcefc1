/**
 * Lets railtrace register global providers that give way to the application's own. The API accepts one provider of
 * each kind, and silently ignores a second. But each registration begins by assigning the API's registry to the
 * global object. A setter there removes railtrace's providers, and the next read puts back those that the
 * application has not replaced.
 */
import { shared } from './shared.js'
import { warnOnce } from './terminal.js'

const REGISTRY = Symbol.for('opentelemetry.js.api.1')
const SLOTS = ['trace', 'context', 'propagation', 'metrics'] as const

export type Slot = (typeof SLOTS)[number]
type Registry = Partial<Record<Slot | 'diag' | 'logs', unknown>>

interface Fallback {
  readonly value: unknown
  readonly onTaken: (() => void) | undefined
}

const global = globalThis as { [REGISTRY]?: Registry }
const fallbacks = shared('fallbacks', () => new Map<Slot, Fallback>())

/** Whether the application, and not railtrace, has filled this slot. */
export function isTaken(slot: Slot): boolean {
  const value = global[REGISTRY]?.[slot]
  return value !== undefined && value !== fallbacks().get(slot)?.value
}

/** The logger provider of an SDK of the 3.x line. API 1.9 has no name for this slot. */
export function findLoggerProvider(): unknown {
  return global[REGISTRY]?.logs
}

/** Leaves what railtrace has put in `slot` there only until the application registers its own. */
export function holdAsFallback(slot: Slot, onTaken?: () => void): void {
  const value = global[REGISTRY]?.[slot]
  if (value === undefined) return
  fallbacks().set(slot, { value, onTaken })
  if (!Object.getOwnPropertyDescriptor(global, REGISTRY)?.set) watchRegistrations()
}

/** Empties `slot`, if what it holds is railtrace's. */
export function releaseFallback(slot: Slot): void {
  const registry = global[REGISTRY]
  if (registry && !isTaken(slot)) registry[slot] = undefined
  fallbacks().delete(slot)
}

function watchRegistrations(): void {
  let registry = global[REGISTRY]
  let settle: (() => void) | undefined
  Object.defineProperty(global, REGISTRY, {
    configurable: true,
    get() {
      const pending = settle
      settle = undefined
      pending?.()
      return registry
    },
    set(next?: Registry) {
      settle = next && next === registry ? makeRoom(next) : undefined
      registry = next
    },
  })
}

/** Empties railtrace's slots for one registration. Returns the function to call after it. */
function makeRoom(registry: Registry): () => void {
  const held = [...fallbacks()]
  const emptied = held.map(([slot]) => slot).filter((slot) => registry[slot] && !isTaken(slot))
  for (const slot of emptied) registry[slot] = undefined
  const { diag, logs } = registry

  return () => {
    const refused =
      registry.diag === diag && registry.logs === logs && SLOTS.every((slot) => !registry[slot])
    const taken = held.filter(([slot]) => registry[slot])
    for (const [slot, { value }] of held) if (emptied.includes(slot)) registry[slot] ??= value
    for (const [slot] of taken) fallbacks().delete(slot)
    for (const [, { onTaken }] of taken) onTaken?.()
    if (refused && emptied.length > 0) {
      warnOnce(
        "your OpenTelemetry SDK was refused, since it has another version of @opentelemetry/api than railtrace's: load railtrace after your SDK",
      )
    }
  }
}
