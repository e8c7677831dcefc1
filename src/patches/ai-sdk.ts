/**
 * The AI SDK has hooks of its own, so it needs no patch and is also traced in a bundle. A telemetry
 * integration sees all of a model call, but a call's own `integrations` replace the global ones. The
 * tracing channel is always there, but has no result if the call records no inputs or outputs.
 */
import { tracingChannel } from 'node:diagnostics_channel'
import { type Context, context, createContextKey } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { hideIdsFromProvider } from '../context/scope.js'
import { createAiSdkReader, readAiSdkError } from '../outcomes/ai-sdk.js'
import { isBlock } from '../telemetry/errors.js'
import { ModelCall, reportedReplies } from '../telemetry/model-call.js'
import { observe } from '../telemetry/observe.js'
import { observeStream } from '../telemetry/observe-stream.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import type { Untyped } from './patch.js'

const global = globalThis as { AI_SDK_TELEMETRY_INTEGRATIONS?: object[] }
const CHANNEL_MESSAGE = createContextKey('railtrace.ai-sdk.message')
const MAX_OBJECT_CALLS = 10_000

export const aiSdk = {
  name: 'ai',
  /** Returns the way to undo it. */
  subscribe(): () => void {
    const { start, asyncEnd } = tracingChannel('ai:telemetry')
    ;(global.AI_SDK_TELEMETRY_INTEGRATIONS ??= []).push(integration)
    start.bindStore(channelStore as never)
    asyncEnd.subscribe(onChannelEnd)
    return () => {
      const others = global.AI_SDK_TELEMETRY_INTEGRATIONS?.filter((each) => each !== integration)
      global.AI_SDK_TELEMETRY_INTEGRATIONS = others ?? []
      start.unbindStore(channelStore as never)
      asyncEnd.unsubscribe(onChannelEnd)
    }
  },
} as const

type ObservedCall = ReturnType<typeof observeCall>

function observeCall({ provider, modelId }: Untyped = {}, parent: Context) {
  // An outer observer may belong to the tracing channel, which leaves this call to the integration.
  const checks = new ModelCall(parent, { model: modelId, counts: true })
  const read = createAiSdkReader(provider)
  const onError = (error: unknown) => checks.fail(readAiSdkError, error)
  function onItem(part: Untyped): void {
    if (part?.type === 'error') onError(part.error)
    else checks.add(read, part)
    // The SDK need not read on after this part.
    if (part?.type === 'finish') checks.end()
  }
  return {
    // Not `enterModel`: a middleware runs in here, and has to join the caller's round trip.
    context: hideIdsFromProvider(checks.context),
    onError,
    /** Returns the stream to read in place of the result's, if that has one. */
    onResult(result: Untyped): ReadableStream | undefined {
      noteModelAnswered(parent)
      if (result?.stream instanceof ReadableStream) {
        const onEnd = (early: boolean) => checks.end(early ? { status: 'cancelled' } : {})
        return observeStream(result.stream, undefined, { onItem, onEnd, onError })
      }
      checks.add(read, result)
      checks.end()
      return undefined
    },
  }
}

/** The model calls on the channel that the integration has not taken over. */
const channelCalls = new WeakMap<object, ObservedCall>()

/** In the place of an `AsyncLocalStorage`, so that a model call runs in a context of railtrace's. */
const channelStore = {
  run(message: Untyped, next: () => unknown) {
    if (message?.type !== 'languageModelCall') return next()
    const call = observeCall(message.event, currentContext())
    channelCalls.set(message, call)
    return context.with(call.context.setValue(CHANNEL_MESSAGE, message), next)
  },
}

function onChannelEnd(message: Untyped): void {
  const call = channelCalls.get(message)
  if (!call) return
  const { stream } = message.result ?? {}
  if ('error' in message) call.onError(message.error)
  else if (stream instanceof ReadableStream) {
    // This hook cannot replace the result. The SDK reads the stream by `pipeThrough`, so redirect that.
    stream.pipeThrough = (...args) => (call.onResult({ stream }) ?? stream).pipeThrough(...args)
  } else call.onResult(message.result)
}

/** The calls of `generateObject` and `streamObject`, which go through neither hook above. */
const objectCalls = new Map<string, ObservedCall>()

function takeObjectCall({ callId }: Untyped): ObservedCall | undefined {
  const call = objectCalls.get(callId)
  objectCalls.delete(callId)
  return call
}

/** Whether a guard has recorded the checks of this step. Its context does not reach the hooks at a step's end. */
function wasGuarded(ending: Untyped): boolean {
  const { warnings, response, responseHeaders, providerMetadata, lastError } = ending ?? {}
  const headers = response?.headers ?? responseHeaders
  return (
    [ending, warnings, headers].some((each) => reportedReplies().has(each)) ||
    Boolean(headers?.['x-roundtrip-id'] ?? providerMetadata?.railtrace) ||
    (lastError !== undefined && wasGuarded(lastError))
  )
}

const integration = {
  executeLanguageModelCall(event: Untyped) {
    const parent = currentContext()
    channelCalls.delete(parent.getValue(CHANNEL_MESSAGE) as object)
    const { context: ctx, onResult, onError } = observeCall(event, parent)
    function onValue(result: Untyped) {
      const stream = onResult(result)
      return stream && { ...result, stream }
    }
    return observe(ctx, event.execute, { onValue, onError })
  },
  onObjectStepStart(step: Untyped) {
    // A stream that is never read has no end.
    if (objectCalls.size >= MAX_OBJECT_CALLS)
      objectCalls.delete(objectCalls.keys().next().value ?? '')
    objectCalls.set(step.callId, observeCall(step, currentContext()))
  },
  onObjectStepEnd(step: Untyped) {
    const call = takeObjectCall(step)
    if (!wasGuarded(step)) call?.onResult(step)
  },
  onError(event: Untyped) {
    const call = takeObjectCall(event)
    const { error } = event
    if (wasGuarded(error) || isBlock(error)) return
    // A reply with no text is thrown before its step ends.
    if (error?.finishReason) call?.onResult(error)
    else call?.onError(error)
  },
  /** The only hook of `ai` 6 that has a step's ending. From 7, events name their version. */
  onStepFinish(step: Untyped) {
    if (!step.aiVersion && !wasGuarded(step))
      observeCall(step.model, currentContext()).onResult(step)
  },
}
