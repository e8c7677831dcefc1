import type { RouteHandler } from './route.js'

const STARTED = Math.floor(Date.now() / 1000)

/** Lists the configurations that the client's key opens. */
export const models: RouteHandler = (served, { grant }) => {
  const names = grant.configs.flatMap(({ name }) => name ?? [])
  return served.reply({
    object: 'list',
    data: names.map((id) => ({ id, object: 'model', created: STARTED, owned_by: 'railtrace' })),
  })
}
