import { type Context, context } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { readApplyGuardrail, readConverse, readGuardrailChecks } from '../outcomes/bedrock.js'
import { observe } from '../telemetry/observe.js'
import { toList } from '../util/json.js'
import { peek } from '../util/peek.js'
import type { Hook, Library, Untyped } from './patch.js'
import { type CallObserver, observeCheckCall, observeModelCall } from './provider-call.js'

export const bedrock = {
  name: '@aws-sdk/client-bedrock-runtime',
  versions: { from: '3.620.0', below: '4' },
  methods: (exports) => [[exports.BedrockRuntimeClient.prototype, 'send', hookSend(exports)]],
} as const satisfies Library

function hookSend({ ApplyGuardrailCommand, InvokeGuardrailChecksCommand }: Untyped): Hook {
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
    return observeConverse(parent, input('guardrailConfig', 'guardrailIdentifier'))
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
function observeConverse(parent: Context, id: unknown): CallObserver {
  let stopReason: string | undefined
  const observer = observeModelCall(parent, (piece) => {
    stopReason = piece.messageStop?.stopReason ?? piece.stopReason ?? stopReason
    const { trace, usage } = piece.metadata ?? piece
    const hasVerdict =
      trace?.guardrail ||
      (usage && /^(?:guardrail_intervened|content_filtered)$/.test(stopReason ?? ''))
    return hasVerdict ? readConverse({ stopReason: stopReason ?? '', trace, usage }, id) : []
  })
  return {
    ...observer,
    onValue: (response: Untyped) => observer.onValue(response?.stream ?? response),
  }
}
