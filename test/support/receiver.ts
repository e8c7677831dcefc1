import { listen, sendJson } from './listen.ts'

const plainValue = ({ arrayValue, intValue, ...scalar }) =>
  arrayValue?.values.map(plainValue) ??
  (intValue === undefined ? Object.values(scalar)[0] : Number(intValue))
export const attributesOf = (list = []) =>
  Object.fromEntries(list.map(({ key, value }) => [key, plainValue(value)]))

/** The spans in the body of an OTLP/JSON request. */
export const spansIn = (body) =>
  JSON.parse(body).resourceSpans.flatMap(({ scopeSpans }) =>
    scopeSpans.flatMap(({ spans }) => spans),
  )

/** An OTLP/JSON backend on loopback. `env` points a child process at it. `intercept` says if it has answered. */
export async function startReceiver(intercept) {
  const requests = []
  const spans = []
  const url = await listen(async (request, body, response) => {
    if (await intercept?.(request, response, body)) return
    requests.push({ path: request.url, headers: request.headers, body: String(body) })
    const json =
      request.url.endsWith('/v1/traces') && request.headers['content-type'] === 'application/json'
    for (const { resource, scopeSpans } of json ? JSON.parse(body).resourceSpans : []) {
      const service = attributesOf(resource.attributes)['service.name']
      for (const span of scopeSpans.flatMap((scope) => scope.spans)) {
        spans.push({ ...span, service, attributes: attributesOf(span.attributes) })
      }
    }
    sendJson(response, {})
  })
  const received = (signal, items) =>
    requests
      .filter(({ path }) => path === `/v1/${signal.toLowerCase()}`)
      .flatMap(({ body }) => JSON.parse(body)[`resource${signal}`])
      .flatMap((resource) => resource[`scope${signal}`])
      .flatMap((scoped) => scoped[items].map((item) => ({ ...item, scope: scoped.scope.name })))
  return {
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url },
    url,
    requests,
    spans,
    /** The metrics or the log records that have arrived as JSON. */
    metrics: () => received('Metrics', 'metrics'),
    logs: () => received('Logs', 'logRecords'),
    rails: () => spans.filter((span) => span.attributes['rail.name']),
    bytes: () => requests.map((request) => request.body).join('\n'),
  }
}
