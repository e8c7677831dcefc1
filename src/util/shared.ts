/**
 * Gives the one value of this name in the process, made on first use. It lives on the global object,
 * so that an ESM and a CommonJS copy of railtrace agree.
 */
export function shared<T extends object>(name: string, create: () => T): () => T {
  const key = Symbol.for(`railtrace.${name}`)
  const global = globalThis as Record<symbol, T | undefined>
  let value: T | undefined
  return () => (value ??= global[key] ??= create())
}
