import { type Context, context, createContextKey, ROOT_CONTEXT } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { holdAsFallback } from '../util/otel-globals.js'

const PROBE = ROOT_CONTEXT.setValue(createContextKey('railtrace.probe'), true)

/** Registers a context manager until the application has one. The API's default loses context. */
export function ensureContextManager(): void {
  if (context.with(PROBE, () => context.active()) === PROBE) return
  if (context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable()))
    holdAsFallback('context')
}

/** The active context, for code that is about to enter a scope. */
export function currentContext(): Context {
  const active = context.active()
  if (active === ROOT_CONTEXT) ensureContextManager()
  return active
}
