// The floor: railtrace's spans as someone would write them for one application, with no guarantees.
import { randomUUID } from 'node:crypto'
import { context, propagation, SpanKind, trace } from '@opentelemetry/api'
import { baggageValue } from './measure.mjs'

const tracer = trace.getTracer('by-hand')

function inSpan(name, attributes, run, kind) {
  attributes['gen_ai.conversation.id'] = baggageValue('gen_ai.conversation.id')
  attributes['guardrails.roundtrip.id'] = baggageValue('guardrails.roundtrip.id')
  return tracer.startActiveSpan(name, { attributes, kind }, (span) => {
    span.setAttribute('request.id', span.spanContext().traceId.slice(-16))
    return run(span)
  })
}

const railAttributes = (name, type) => ({
  'rail.name': name,
  'rail.type': type,
  'rail.direction': type === 'input' ? 'Input' : 'Output',
  'gen_ai.operation.name': 'apply_guardrail',
  'openinference.span.kind': 'GUARDRAIL',
})

function endRail(span, outcome) {
  span.setAttribute('rail.verdict', outcome.decision)
  if (outcome.decision === 'block') {
    const { score, category, categories } = outcome.metadata
    span.setAttribute('rail.stop', true)
    const named = categories ? `categories: ${categories.join(', ')}` : `category: ${category}`
    span.setAttribute('rail.reason', `score: ${score}; ${named}`)
    span.setAttribute('rail.evidence.score', score)
    if (categories) span.setAttribute('rail.evidence.categories', categories)
    else span.setAttribute('rail.evidence.category', category)
  }
  span.end()
  return outcome
}

export const syncRail = (name, type, check) => (input) =>
  inSpan(`guardrails.${type} ${name}`, railAttributes(name, type), (span) =>
    endRail(span, check(input)),
  )

export const asyncRail = (name, type, check) => (input) =>
  inSpan(`guardrails.${type} ${name}`, railAttributes(name, type), async (span) =>
    endRail(span, await check(input)),
  )

export function generateByHand({ model, input, output }, wrap) {
  const inputs = input.map(({ name, check }) => wrap(name, 'input', check))
  const outputs = output.map(({ name, check }) => wrap(name, 'output', check))
  const chat = (messages) =>
    inSpan(
      `chat ${model.name}`,
      { 'gen_ai.operation.name': 'chat', 'gen_ai.request.model': model.name },
      async (span) => {
        const reply = await model.generate({ messages })
        span.setAttribute('gen_ai.response.finish_reasons', [reply.finishReason])
        span.end()
        return reply
      },
      SpanKind.CLIENT,
    )
  async function run(span, messages) {
    for (const rail of inputs) await rail({ text: messages.at(-1).content })
    const { message } = await chat(messages)
    for (const rail of outputs) await rail({ text: message.content })
    span.setAttribute('guardrails.status', 'passed')
    span.setAttribute('guardrails.checked', ['input', 'output'])
    span.setAttribute('guardrails.rails.name', ['a', 'b', 'c', 'd'])
    span.setAttribute('guardrails.rails.type', ['input', 'input', 'output', 'output'])
    span.setAttribute('guardrails.rails.mode', ['enforce', 'enforce', 'enforce', 'enforce'])
    span.setAttribute('guardrails.rails.verdict', ['allow', 'allow', 'allow', 'allow'])
    span.setAttribute('guardrails.rails.version', ['', '', '', ''])
    span.setAttribute('guardrails.rails.duration', [0.001, 0.001, 0.001, 0.001])
    span.setAttribute('guardrails.queue.duration', 0)
    span.end()
    return message
  }
  return ({ messages }) => {
    const baggage = propagation
      .getActiveBaggage()
      .setEntry('guardrails.roundtrip.id', { value: randomUUID() })
    const attributes = {
      'gen_ai.operation.name': 'guardrails',
      'guardrails.operation': 'generate',
      'guardrails.model': model.name,
    }
    return context.with(propagation.setBaggage(context.active(), baggage), () =>
      inSpan('guardrails.request', attributes, (span) => run(span, messages)),
    )
  }
}
