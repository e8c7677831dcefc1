import { passOn } from './pass-on.js'
import type { RouteHandler } from './route.js'

const STARTED = Math.floor(Date.now() / 1000)

/** Lists what a client can give as `model`: the provider's models, else the configurations that its key opens. */
export const models: RouteHandler = (served, service) => {
  const { grant } = service
  if (grant.only?.upstream) return passOn(served, service, grant.only)
  const names = grant.configs.flatMap(({ name }) => name ?? [])
  return served.reply({
    object: 'list',
    data: names.map((id) => ({ id, object: 'model', created: STARTED, owned_by: 'railtrace' })),
  })
}
