/** Wraps methods of libraries that the application has loaded, and unwraps them again. */

import type { Versions } from '../util/versions.js'

// biome-ignore lint/suspicious/noExplicitAny: no library may be imported here, not even for its types
export type Untyped = any
type Wrapped = (this: Untyped, ...args: Untyped[]) => Untyped

/** Stands in for a method. `call` runs the original, with the same `this` and arguments. */
export type Hook = (call: () => Untyped, self: Untyped, args: Untyped[]) => unknown

export type Method = readonly [target: Untyped, method: string, hook: Hook]

/** A library whose checks railtrace observes. */
export interface Library {
  /** The package that users know, and the key of the `libraries` option. */
  readonly name: string
  /** The module that is patched, if that is another. */
  readonly module?: string
  readonly versions: Versions
  /** Where to hook one copy, given its exports. May throw if they are not as expected. */
  methods(exports: Untyped): readonly Method[]
}

/** For a method that only some versions of a library have. */
export function ifPresent(target: Untyped, method: string, hook: Hook): Method[] {
  return typeof target?.[method] === 'function' ? [[target, method, hook]] : []
}

/** Returns the way to undo it. A wrapper that someone else has wrapped since stays, but does nothing. */
export function patch([target, method, hook]: Method): () => void {
  let original: Wrapped = target[method]
  const own = Object.getOwnPropertyDescriptor(target, method)
  let active = true
  const wrapper: Wrapped = function (...args) {
    const call = () => original.apply(this, args)
    return active ? hook(call, this, args) : call()
  }
  // The agents SDK tells agents apart by the names of their guardrails' functions.
  Object.defineProperties(wrapper, {
    name: { value: original.name },
    length: { value: original.length },
  })
  // Other instrumentations mark their wrappers, and take them off again by these two properties.
  Object.setPrototypeOf(wrapper, original)
  const inner: Untyped = original
  if (inner.__unwrap) {
    Object.defineProperty(wrapper, '__unwrap', {
      value() {
        original = inner.__original
        Object.setPrototypeOf(wrapper, original)
      },
    })
  }
  Object.defineProperty(target, method, {
    value: wrapper,
    writable: true,
    configurable: true,
    enumerable: own?.enumerable,
  })
  return () => {
    active = false
    if (target[method] !== wrapper) return
    if (own) Reflect.defineProperty(target, method, { ...own, value: original })
    else Reflect.deleteProperty(target, method)
  }
}
