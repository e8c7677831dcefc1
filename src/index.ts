export type { RailsInstrumentationConfig } from './config.js'
export {
  type AssistantMessage,
  type ContentPart,
  type Message,
  type MessageInput,
  type ModelReply,
  serializePrompt,
  type TimedLLMResponse,
  type ToolCall,
} from './content/messages.js'
export { currentUserTurnIndex, lastUserContent, rewriteUserMessage } from './content/user-turn.js'
export { bindStream } from './context/bind-stream.js'
export {
  getConversationId,
  getRequestId,
  getRoundTripId,
  withConversation,
  withRequestId,
  withUser,
} from './context/ids.js'
export { withLabels } from './context/labels.js'
export { RailsBlockedError, RailsBusyError, RailsClosedError } from './engine/errors.js'
export type {
  CheckRequest,
  CheckResult,
  CheckSummary,
  CheckTextsOptions,
  GenerateRequest,
  GenerateResult,
  GenerationLog,
  Model,
  ModelDelta,
  ModelRequest,
  Question,
  Rail,
  RailInput,
  RailPolicy,
  Rails,
  RailsOptions,
  RailsStream,
  StreamEvent,
  StreamingOptions,
  StreamRequest,
} from './engine/types.js'
export { RailsInstrumentation } from './instrumentation.js'
export { createRails } from './methods/create-rails.js'
export { fromBedrockGuardrail } from './outcomes/bedrock.js'
export { fromOpenAIGuardrails } from './outcomes/openai-guardrails.js'
export { fromOpenAIModeration } from './outcomes/openai-moderation.js'
export { type DetectorRailOptions, detectorRail, type Finding } from './rails/detector-rail.js'
export { type HttpRailOptions, httpRail } from './rails/http-rail.js'
export { type JudgeRailOptions, judgeRail } from './rails/judge-rail.js'
export { type PatternRailOptions, patternRail } from './rails/pattern-rail.js'
export { type PiiRailOptions, piiRail } from './rails/pii-rail.js'
export { type SecretsRailOptions, secretsRail } from './rails/secrets-rail.js'
export { type ToolRailOptions, toolRail } from './rails/tool-rail.js'
export { getIdAttributes } from './telemetry/id-attributes.js'
export { withRoundTrip } from './telemetry/round-trip.js'
export {
  RailIdsSpanProcessor,
  type RailIdsSpanProcessorOptions,
} from './telemetry/span-processor.js'
export { type TraceRailOptions, traceRail } from './telemetry/trace-rail.js'
export { truncate } from './util/text.js'
export type { EvidenceValue, Redact } from './verdict/evidence.js'
export {
  allow,
  ask,
  block,
  type OutcomeDetails,
  RailDirection,
  type RailOutcome,
  type RailType,
  transform,
} from './verdict/outcome.js'
export { clientReason, displayReason } from './verdict/reasons.js'
export type { RailCallRecord, Usage } from './verdict/record.js'
export { RailResult } from './verdict/result.js'
