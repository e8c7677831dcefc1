/** Every span, attribute and metric name that railtrace emits. Users query these: never rename one. */
import { CONVERSATION_ID_KEY, ROUND_TRIP_ID_KEY } from '../context/baggage-keys.js'

export { name as SCOPE_NAME, version as VERSION } from '../../package.json'

export const SPAN = {
  roundTrip: 'guardrails.roundtrip',
  request: 'guardrails.request',
  approval: 'guardrails.approval',
  rail: (type: string, name: string) => `guardrails.${type} ${name}`,
  chat: (model: string) => (model ? `chat ${model}` : 'chat'),
} as const

export const ATTR = {
  conversationId: CONVERSATION_ID_KEY,
  roundTripId: ROUND_TRIP_ID_KEY,
  requestId: 'request.id',
  userId: 'user.id',

  operation: 'guardrails.operation',
  status: 'guardrails.status',
  triggeredRail: 'guardrails.triggered_rail',
  failed: 'guardrails.failed',
  checked: 'guardrails.checked',
  unchecked: 'guardrails.unchecked',
  config: 'guardrails.config',
  model: 'guardrails.model',
  timeToFirstText: 'guardrails.time_to_first_text',
  providerStatus: 'guardrails.provider.status',
  providerCode: 'guardrails.provider.code',
  providerParam: 'guardrails.provider.param',
  queueDuration: 'guardrails.queue.duration',

  railsName: 'guardrails.rails.name',
  railsType: 'guardrails.rails.type',
  railsMode: 'guardrails.rails.mode',
  railsVerdict: 'guardrails.rails.verdict',
  railsVersion: 'guardrails.rails.version',
  railsDuration: 'guardrails.rails.duration',
  railsIdle: 'guardrails.idle_rails',

  storeOperation: 'guardrails.store.operation',
  storeOutcome: 'guardrails.store.outcome',

  approvalDecision: 'guardrails.approval.decision',
  approvalBy: 'guardrails.approval.by',
  approvalUser: 'guardrails.approval.user.id',

  railName: 'rail.name',
  railType: 'rail.type',
  railDirection: 'rail.direction',
  railVerdict: 'rail.verdict',
  railStop: 'rail.stop',
  railMode: 'rail.mode',
  railReason: 'rail.reason',
  railEvidenceTruncated: 'rail.evidence_truncated',
  railVersion: 'rail.version',
  railContent: 'rail.content',
  railContentTruncated: 'rail.content_truncated',
  railSource: 'rail.source',
  /** Pieces of `toolRail`'s evidence, which the commands read. */
  railFlows: 'rail.evidence.flows',
  railMissingFlows: 'rail.evidence.missing',
  railTargets: 'rail.evidence.targets',
  railSourceCall: 'rail.evidence.source.call_id',
  railEarlier: 'rail.earlier',
  railPart: 'rail.part',
  railInputTokens: 'rail.input_tokens',
  railOutputTokens: 'rail.output_tokens',
  railCheckCount: 'rail.check_count',
  railWindowIndex: 'rail.window.index',
  railMessageIndex: 'rail.message.index',

  genAiOperation: 'gen_ai.operation.name',
  provider: 'gen_ai.provider.name',
  requestModel: 'gen_ai.request.model',
  responseModel: 'gen_ai.response.model',
  responseId: 'gen_ai.response.id',
  finishReasons: 'gen_ai.response.finish_reasons',
  inputTokens: 'gen_ai.usage.input_tokens',
  outputTokens: 'gen_ai.usage.output_tokens',
  tokenType: 'gen_ai.token.type',
  inputMessages: 'gen_ai.input.messages',
  outputMessages: 'gen_ai.output.messages',
  toolName: 'gen_ai.tool.name',
  toolCallId: 'gen_ai.tool.call.id',
  mcpMethod: 'mcp.method.name',
  mcpSession: 'mcp.session.id',
  openInferenceKind: 'openinference.span.kind',

  errorType: 'error.type',
  exceptionType: 'exception.type',
  exceptionMessage: 'exception.message',
  exceptionStack: 'exception.stacktrace',
} as const

// A name that was joined afresh has to be hashed afresh, which costs as much as setting it.
const evidenceAttributes = new Map<string, string>()

export function evidenceAttribute(key: string): string {
  let name = evidenceAttributes.get(key)
  if (name === undefined) {
    name = `rail.evidence.${key}`
    if (evidenceAttributes.size < 1000) evidenceAttributes.set(key, name)
  }
  return name
}

export const LABEL_PREFIX = 'guardrails.label.'

export const VERDICT_EVENT = 'guardrails.verdict'
export const APPROVAL_EVENT = 'guardrails.approval'

export const METRIC = {
  railVerdicts: 'guardrails.rail.verdicts',
  requests: 'guardrails.requests',
  requestDuration: 'guardrails.request.duration',
  timeToFirstText: 'guardrails.stream.time_to_first_text',
  railDuration: 'guardrails.rail.duration',
  railTokens: 'guardrails.rail.tokens',
  monitorSkips: 'guardrails.monitor.skipped',
  storeOperations: 'guardrails.store.operations',
  queueDepth: 'guardrails.queue.depth',
  queueActive: 'guardrails.queue.active',
  queueRejections: 'guardrails.queue.rejections',
  clientDuration: 'gen_ai.client.operation.duration',
  tokenUsage: 'gen_ai.client.token.usage',
  inferenceDuration: 'gen_ai.client.inference.duration',
  inputTokens: 'gen_ai.client.inference.operation.input_tokens',
  outputTokens: 'gen_ai.client.inference.operation.output_tokens',
} as const
