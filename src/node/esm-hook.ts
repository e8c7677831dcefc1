import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'
import type { Instrumentation } from '@opentelemetry/instrumentation'
import { registerHook } from '../util/register-hook.js'
import { info } from '../util/terminal.js'

const HOOK = '@opentelemetry/instrumentation/hook.mjs'

interface Patching extends Instrumentation {
  getModuleDefinitions?(): { name: string }[]
}

/** Lets the instrumentations that a user passes to `startTelemetry` see an `import` of their modules. */
export function hookImportsFor(instrumentations: readonly Patching[]): void {
  const include = instrumentations
    .flatMap((each) => each.getModuleDefinitions?.() ?? [])
    .map(({ name }) => name)
  // A hook from the command line covers every module already.
  if (include.length === 0 || `${process.execArgv} ${process.env.NODE_OPTIONS}`.includes(HOOK))
    return
  try {
    const fromHook = createRequire(createRequire(import.meta.url).resolve(HOOK))
    // The query string gives this hook a module instance of its own, so that its list of modules does not limit
    // another library's hook.
    const url = `${pathToFileURL(fromHook.resolve('import-in-the-middle/hook.mjs'))}?railtrace`
    registerHook(url, { include })
  } catch {
    info('further instrumentations see no `import`, since a bundle has no hook file')
  }
}
