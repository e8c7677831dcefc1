/** The libraries that railtrace observes, and the copies of them that this process has loaded. */
import { fileURLToPath } from 'node:url'
import { shared } from '../util/shared.js'
import { info, warnOnce } from '../util/terminal.js'
import { describeVersions, isSupported, readVersion } from '../util/versions.js'
import { aiSdk } from './ai-sdk.js'
import { anthropic } from './anthropic.js'
import { bedrock } from './bedrock.js'
import { gemini } from './gemini.js'
import { type OnImport, watchImports } from './import-hook.js'
import { langchain } from './langchain/index.js'
import { mastra } from './mastra/index.js'
import { openai } from './openai.js'
import { openaiAgents } from './openai-agents/index.js'
import { openaiGuardrails } from './openai-guardrails.js'
import { type Library, type Method, patch } from './patch.js'
import { findPackageRoot, watchRequires } from './require-hook.js'

export const LIBRARIES = [
  openai,
  anthropic,
  bedrock,
  gemini,
  mastra,
  openaiGuardrails,
  openaiAgents,
  langchain,
] as const

export const LIBRARY_NAMES = [...LIBRARIES, aiSdk].map(({ name }) => name)

interface Copy {
  readonly library: string
  readonly methods: readonly Method[]
  undo?: (() => void)[] | undefined
}

// Shared, so that two instrumentations, or two copies of railtrace, patch once.
const state = shared('patches', () => ({
  copies: new Map<object, Copy>(),
  isOn: (_library: string) => false as boolean,
  unsubscribe: undefined as (() => void) | undefined,
}))

/** Patches each library as the application loads it. */
export function watchLibraries(): void {
  const modules = LIBRARIES.map((library: Library) => library.module ?? library.name)
  const onLoad: OnImport = (module, location, exports) => {
    const path = location.startsWith('file:') ? fileURLToPath(location) : location
    const root = findPackageRoot(path, module)
    const version = root && readVersion(`${root}package.json`)
    addCopy(LIBRARIES[modules.indexOf(module)] as Library, exports, version)
  }
  watchRequires(modules, onLoad)
  watchImports(modules, onLoad)
}

/** Notes a copy of a library, and patches it if it is on. Says why when it is not traced. */
export function addCopy(library: Library, exports: unknown, version?: string): void {
  const { copies, isOn } = state()
  const { name, versions } = library
  const supported = version === undefined || isSupported(version, versions)
  const methods = supported ? findMethods(library, exports) : undefined
  const key = methods?.[0]?.[0]
  if (methods && !copies.has(key)) copies.set(key, { library: name, methods })
  syncPatches(isOn)

  const label = [name, version].filter(Boolean).join(' ')
  if (methods && isOn(name)) info(`patched ${label}`)
  else if (!isOn(name)) info(`skipped ${label}: it is switched off`)
  else {
    const cause = supported
      ? 'this version lacks a hook that railtrace needs'
      : `${version} is loaded, and railtrace supports ${describeVersions(versions)}`
    warnOnce(
      `${name} is not traced: ${cause}. Use another version, or set RAILTRACE_DISABLED_LIBRARIES=${name}`,
    )
  }
}

/** Patches every copy of the libraries that are on, now and later, and unpatches the rest. */
export function syncPatches(isOn: (library: string) => boolean): void {
  state().isOn = isOn
  if (isOn(aiSdk.name)) state().unsubscribe ??= aiSdk.subscribe()
  else {
    state().unsubscribe?.()
    state().unsubscribe = undefined
  }
  for (const copy of state().copies.values()) {
    if (isOn(copy.library)) {
      copy.undo ??= copy.methods.map(patch)
    } else {
      for (const undo of copy.undo ?? []) undo()
      copy.undo = undefined
    }
  }
}

function findMethods(library: Library, exports: unknown): readonly Method[] | undefined {
  try {
    const methods = library.methods(exports)
    const usable = ([target, method]: Method) =>
      typeof target[method] === 'function' && Object.isExtensible(target)
    return methods.every(usable) ? methods : undefined
  } catch {
    return undefined
  }
}
