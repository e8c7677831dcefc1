/** Requests whose replies have no text for rails, such as embeddings or a list of models. */
import { toReadable } from '../../util/readable.js'
import type { Config } from '../configs.js'
import { HttpError } from '../errors.js'
import { pickConfig } from '../keys.js'
import type { ServedRequest } from '../served-request.js'
import { sendUpstream } from '../upstream.js'
import type { RouteHandler, Service } from './route.js'

export function needsUpstream(): HttpError {
  return new HttpError(404, 'not_found', 'This route needs a configuration with an upstream.')
}

/** The reply goes to the client as it arrives, so it may have any size. */
export async function passOn(
  served: ServedRequest,
  { keys }: Service,
  { upstream }: Config,
  body?: Uint8Array,
) {
  if (!upstream) throw needsUpstream()
  const { status, headers, bytes } = await sendUpstream(upstream, {
    served,
    keys,
    body,
    signal: served.connection.signal,
  })
  if (status === 204) await bytes.return?.()
  served.end(status)
  return new Response(status === 204 ? null : toReadable(bytes), {
    status,
    headers: { ...headers, ...served.headers },
  })
}

export const withNoText: RouteHandler = (served, service) =>
  passOn(served, service, pickConfig(service.grant, undefined, undefined))
