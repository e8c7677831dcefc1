/** Reports the loading of a CommonJS library, whether by `require` or by `import`. */
import Module, { createRequire } from 'node:module'
import { join } from 'node:path'
import { shared } from '../util/shared.js'
import type { OnImport } from './import-hook.js'

const hook = shared<{ onLoad?: OnImport }>('require-hook', () => ({}))

/** The folder of the package that holds `module`, if `path` lies in that package. */
export function findPackageRoot(path: string, module: string): string | undefined {
  const name = /^(?:@[^/]+\/)?[^/]+/.exec(module)?.[0]
  const folder = `/node_modules/${name}/`
  const at = path.replaceAll('\\', '/').lastIndexOf(folder)
  return at === -1 ? undefined : path.slice(0, at + folder.length)
}

/** Calls `onLoad` for each copy of these modules, also for one that has been loaded already. */
export function watchRequires(modules: readonly string[], onLoad: OnImport): void {
  const isFirst = hook().onLoad === undefined
  hook().onLoad = onLoad
  if (!isFirst) return

  function report({ filename, exports }: Module): void {
    for (const module of modules) {
      const root = findPackageRoot(filename, module)
      if (root && resolveFrom(root, module) === filename) hook().onLoad?.(module, filename, exports)
    }
  }
  // Not `require`, which Node skips when an ES module imports CommonJS.
  const prototype = Module.prototype as Module & { load(...args: unknown[]): unknown }
  const { load } = prototype
  prototype.load = function (...args) {
    const result = load.apply(this, args)
    report(this)
    return result
  }
  for (const module of Object.values(createRequire(process.execPath).cache))
    if (module?.loaded && module.filename) report(module)
}

const entries = new Map<string, string | undefined>()

function resolveFrom(root: string, module: string): string | undefined {
  const key = join(root, module)
  if (!entries.has(key)) {
    try {
      entries.set(key, createRequire(root).resolve(module))
    } catch {
      entries.set(key, undefined)
    }
  }
  return entries.get(key)
}
