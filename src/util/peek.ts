/** Reads the application's objects without running any of their code. */

/** The descriptor of a property, whether own or inherited. */
export function findProperty(target: unknown, key: PropertyKey): PropertyDescriptor | undefined {
  for (let at = target; Object(at) === at; at = Object.getPrototypeOf(at)) {
    const found = Object.getOwnPropertyDescriptor(at, key)
    if (found) return found
  }
  return undefined
}

/** The value at this path, or `undefined` if it is missing or behind a getter. */
export function peek(target: unknown, ...path: PropertyKey[]): unknown {
  return path.reduce((at, key) => findProperty(at, key)?.value, target)
}
