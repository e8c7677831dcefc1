import { existsSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { type Config, readConfigs } from '../server/configs.js'
import { messageOf } from '../util/terminal.js'

/** The rails that a module exports. `url` is the upstream of those that have none. */
export async function loadConfigs(path: string, url?: string): Promise<Config[]> {
  if (!existsSync(path)) throw new Error(`${path} does not exist`)
  const { default: rails } = await import(pathToFileURL(path).href).catch((error) => {
    throw new Error(`${path} did not load: ${messageOf(error).replace(/^railtrace: /, '')}`)
  })
  return readConfigs(
    rails,
    `the default export of ${path}`,
    url === undefined ? {} : { upstream: { url } },
  )
}
