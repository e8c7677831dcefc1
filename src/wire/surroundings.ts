/** What else is at work around a client's `fetch`: a patch, a middleware or another instrumentation. Each thing is to count once. */
import { type Attributes, type Context, trace } from '@opentelemetry/api'
import { removeIds } from '../context/baggage-keys.js'
import { ATTR } from '../telemetry/names.js'

/** Whether another instrumentation has this model call's span open. Anthropic's client opens one by itself, but has no metrics. */
export function isCountedElsewhere(ctx: Context): boolean {
  const { attributes = {}, instrumentationScope } = (trace.getSpan(ctx) ?? {}) as {
    attributes?: Attributes
    instrumentationScope?: { name: string }
  }
  const isModelCall =
    attributes[ATTR.genAiOperation] === 'chat' || attributes[ATTR.openInferenceKind] === 'LLM'
  return isModelCall && !instrumentationScope?.name.startsWith('com.anthropic')
}

/** Without the IDs, which Anthropic's client writes into `baggage`, and without a length that an edit would falsify. */
export function toSentHeaders(given: Headers, isEdited: boolean): Headers {
  if (!given.has('baggage') && !(isEdited && given.has('content-length'))) return given
  const headers = new Headers(given)
  if (isEdited) headers.delete('content-length')
  const others = removeIds(headers.get('baggage') ?? '')
  if (others) headers.set('baggage', others)
  else headers.delete('baggage')
  return headers
}

/** Where clients put a key. */
export const KEY_HEADERS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key']

/** The keys that a request carries, which tell one caller from another. */
export function readKeys(headers: Headers, { searchParams }: URL): string {
  const inHeaders = [...KEY_HEADERS, 'x-railtrace-key'].map((name) => headers.get(name))
  return [...inHeaders, searchParams.get('key')].join('\n')
}

/** For `gen_ai.provider.name`: the cloud that serves another maker's protocol, if one does. */
export function findCloud({ hostname }: URL, headers: Headers): string | undefined {
  const client = headers.get('user-agent') ?? ''
  if (
    /^bedrock-.*\.(?:amazonaws\.com|api\.aws)$/.test(hostname) ||
    /^AnthropicBedrock/.test(client)
  )
    return 'aws.bedrock'
  return /aiplatform\.googleapis\.com$/.test(hostname) || /^AnthropicVertex/.test(client)
    ? 'gcp.vertex_ai'
    : undefined
}
