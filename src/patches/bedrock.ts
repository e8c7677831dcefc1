import { type Context, context } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { enterModel } from '../context/scope.js'
import { readApplyGuardrail, readConverse } from '../outcomes/bedrock.js'
import { observe } from '../telemetry/observe.js'
import { peek } from '../util/peek.js'
import type { Hook, Library, Untyped } from './patch.js'
import { type CallObserver, observeCheckCall, observeModelCall } from './provider-call.js'

export const bedrock = {
  name: '@aws-sdk/client-bedrock-runtime',
  versions: { from: '3.620.0', below: '4' },
  methods: ({ BedrockRuntimeClient, ApplyGuardrailCommand }) => [
    [BedrockRuntimeClient.prototype, 'send', hookSend(ApplyGuardrailCommand)],
  ],
} as const satisfies Library

function hookSend(ApplyGuardrailCommand: Untyped): Hook {
  return (call, _client, args) => {
    const [command] = args
    const parent = currentContext()
    const input = (...path: string[]) => peek(command, 'input', ...path)
    const observer =
      command instanceof ApplyGuardrailCommand
        ? observeCheckCall(parent, (answer) =>
            readApplyGuardrail(answer, input('source'), input('guardrailIdentifier')),
          )
        : observeConverse(parent, input('guardrailConfig', 'guardrailIdentifier'))

    const at = args.findIndex((arg) => typeof arg === 'function')
    if (at === -1) return observe(enterModel(parent), call, observer)
    const callback = args[at]
    args[at] = (...results: unknown[]) => {
      if (results[0]) observer.onError(results[0])
      else observer.onValue(results[1])
      return context.with(parent, callback, undefined, ...results)
    }
    return context.with(enterModel(parent), call)
  }
}

/** A stream gives the stop reason in one event, and the trace in a later one. Both are needed. */
function observeConverse(parent: Context, id: unknown): CallObserver {
  let stopReason: string | undefined
  const { onValue, onError } = observeModelCall(parent, (piece) => {
    stopReason = piece.messageStop?.stopReason ?? piece.stopReason ?? stopReason
    const { trace, usage } = piece.metadata ?? piece
    const hasVerdict =
      trace?.guardrail ||
      (usage && /^(?:guardrail_intervened|content_filtered)$/.test(stopReason ?? ''))
    return hasVerdict ? readConverse({ stopReason: stopReason ?? '', trace, usage }, id) : []
  })
  return { onValue: (response: Untyped) => onValue(response?.stream ?? response), onError }
}
