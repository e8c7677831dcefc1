import { type Context, context } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import {
  readApplyGuardrail,
  readConverse,
  readGuardrailChecks,
  readInvocation,
} from '../outcomes/bedrock.js'
import type { ModelCallOptions } from '../telemetry/model-call.js'
import { observe } from '../telemetry/observe.js'
import { isStream } from '../telemetry/observe-stream.js'
import { toList } from '../util/json.js'
import { peek } from '../util/peek.js'
import type { Hook, Library, Untyped } from './patch.js'
import { type CallObserver, observeCheckCall, observeModelCall } from './provider-call.js'

export const bedrock = {
  name: '@aws-sdk/client-bedrock-runtime',
  versions: { from: '3.620.0', below: '4' },
  methods: (exports) => [[exports.BedrockRuntimeClient.prototype, 'send', hookSend(exports)]],
} as const satisfies Library

const GENERATIONS = ['Converse', 'ConverseStream', 'InvokeModel', 'InvokeModelWithResponseStream']

function hookSend(exports: Untyped): Hook {
  const { ApplyGuardrailCommand, InvokeGuardrailChecksCommand } = exports
  function observeCommand(command: unknown, parent: Context): CallObserver {
    const input = (...path: string[]) => peek(command, 'input', ...path)
    if (command instanceof ApplyGuardrailCommand)
      return observeCheckCall(parent, (answer) =>
        readApplyGuardrail(answer, input('source'), input('guardrailIdentifier')),
      )
    if (InvokeGuardrailChecksCommand && command instanceof InvokeGuardrailChecksCommand)
      return observeCheckCall(parent, (answer) =>
        readGuardrailChecks(answer, peek(toList(input('messages')).at(-1), 'role')),
      )
    const model = input('modelId')
    const counts =
      GENERATIONS.some((name) => command instanceof exports[`${name}Command`]) &&
      !/embed|rerank/.test(String(model))
    const id = input('guardrailConfig', 'guardrailIdentifier') ?? input('guardrailIdentifier')
    return observeGeneration(parent, counts ? { model } : { counts }, id)
  }

  return (call, _client, args) => {
    const parent = currentContext()
    const observer = observeCommand(args[0], parent)
    const at = args.findIndex((arg) => typeof arg === 'function')
    if (at === -1) return observe(observer.context, call, observer)
    const callback = args[at]
    args[at] = (...results: unknown[]) => {
      if (results[0]) observer.onError(results[0])
      else observer.onValue(results[1])
      return context.with(parent, callback, undefined, ...results)
    }
    return context.with(observer.context, call)
  }
}

/** A stream gives the stop reason in one event, and the trace in a later one. Both are needed. */
function observeGeneration(parent: Context, options: ModelCallOptions, id: unknown): CallObserver {
  let stopReason: string | undefined
  const observer = observeModelCall(parent, options, (piece) => {
    const bytes = piece.chunk?.bytes ?? piece.body
    if (bytes instanceof Uint8Array) return readInvocation(bytes, id)
    stopReason = piece.messageStop?.stopReason ?? piece.stopReason ?? stopReason
    const { trace, usage } = piece.metadata ?? piece
    const hasVerdict =
      trace?.guardrail ||
      (usage && /^(?:guardrail_intervened|content_filtered)$/.test(stopReason ?? ''))
    return hasVerdict ? readConverse({ stopReason: stopReason ?? '', trace, usage }, id) : []
  })
  return {
    ...observer,
    onValue: (response: Untyped) =>
      observer.onValue([response?.stream, response?.body].find(isStream) ?? response),
  }
}
