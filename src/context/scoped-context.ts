import { type Context, createContextKey } from '@opentelemetry/api'

export const SCOPE = createContextKey('railtrace.scope')

/**
 * A context that keeps the values set on it in two short lists. The API's own `setValue` copies a map
 * and makes three functions, and every check sets a scope and a span. There is never more than one layer.
 */
class LayeredContext implements Context {
  private readonly base: Context
  private readonly keys: readonly symbol[]
  private readonly values: readonly unknown[]

  constructor(base: Context, keys: readonly symbol[], values: readonly unknown[]) {
    this.base = base
    this.keys = keys
    this.values = values
  }

  getValue(key: symbol): unknown {
    const at = this.keys.indexOf(key)
    return at === -1 ? this.base.getValue(key) : this.values[at]
  }

  setValue(key: symbol, value: unknown): Context {
    const at = this.keys.indexOf(key)
    const values = this.values.slice()
    values[at === -1 ? values.length : at] = value
    return new LayeredContext(this.base, at === -1 ? [...this.keys, key] : this.keys, values)
  }

  deleteValue(key: symbol): Context {
    return this.setValue(key, undefined)
  }
}

export function withScope(ctx: Context, scope: unknown): Context {
  return ctx.getValue(SCOPE)
    ? ctx.setValue(SCOPE, scope)
    : new LayeredContext(ctx, [SCOPE], [scope])
}
