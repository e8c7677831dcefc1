/**
 * Reports the `import` of a library. railtrace patches only prototypes, so it needs to see a module
 * and not to replace its exports. That lets it keep clear of OpenTelemetry's own hook, which takes
 * one initialisation and reports only to its own copy of the package.
 */
import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { isMainThread, parentPort } from 'node:worker_threads'
import { registerHook } from '../util/register-hook.js'
import { shared } from '../util/shared.js'
import { info } from '../util/terminal.js'

export type OnImport = (module: string, url: string, exports: unknown) => void

/** `--require` also runs in the thread that Node starts for import hooks. */
export const inHookThread = !isMainThread && !parentPort

const hook = shared<{ onImport?: OnImport }>('import-hook', () => ({}))

/**
 * Runs in Node's hook thread, and adds one statement to the end of each watched module. It is text,
 * so that it also works from a bundle. Turbopack adds a hash to a package's name.
 */
const HOOKS = String.raw`
let modules
const found = new Map()
const report = (url) => {
  const [name, at] = [found.get(url), url].map((text) => JSON.stringify(text))
  return '\n;import * as __railtrace from ' + at + ';globalThis[Symbol.for("railtrace.import-hook")].onImport(' + name + ',' + at + ',__railtrace)'
}
export function initialize(data) { modules = data }
export async function resolve(specifier, context, next) {
  const resolved = await next(specifier, context)
  const name = specifier.replace(/-[0-9a-f]{16}(?=$|\/)|\/index(\.mjs)?$/g, '')
  if (modules.includes(name)) found.set(resolved.url.split('?')[0], name)
  return resolved
}
export async function load(url, context, next) {
  const loaded = await next(url, context)
  if (loaded.format !== 'module' || !found.has(url)) return loaded
  return { ...loaded, source: Buffer.from(loaded.source) + report(url) }
}`

/** Calls `onImport` when one of these modules has been evaluated, before its importer is. */
export function watchImports(modules: readonly string[], onImport: OnImport): void {
  const isFirst = hook().onImport === undefined
  hook().onImport = onImport
  if (!isFirst || inHookThread) return
  if (wouldRepeatPreloads()) {
    info('sees no `import()` of a library, since a hook would run your --require files twice')
    return
  }
  registerHook(`data:text/javascript,${encodeURIComponent(HOOKS)}`, modules)
}

/** A CommonJS application can do without the hook, whose thread runs every `--require` again. */
function wouldRepeatPreloads(): boolean {
  const flags = `${process.execArgv.join(' ')} ${process.env.NODE_OPTIONS}`
  return (
    /(?:^| )(?:-r|--require)[ =](?!railtrace\/register)/.test(flags) &&
    !isEsModule(process.argv[1] ?? '.cjs')
  )
}

function isEsModule(path: string): boolean {
  if (/\.[cm][jt]s$/.test(path) || dirname(path) === path) return /\.m[jt]s$/.test(path)
  const manifest = join(path, 'package.json')
  if (!existsSync(manifest)) return isEsModule(dirname(path))
  return createRequire(manifest)(manifest).type === 'module'
}
