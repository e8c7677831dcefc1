// toolRail on a long history, in which every result has to be searched for the address.
import { toolRail } from 'railtrace'
import { interleave, report } from './measure.mjs'

const RESULT = JSON.stringify({
  text: 'The order left the depot on Friday.\nWrite to help@example.com. '.repeat(26),
})
const call = (id, name, args) => ({
  id,
  type: 'function',
  function: { name, arguments: JSON.stringify(args) },
})
const toolCall = call('last', 'send_email', {
  to: 'kim@example.org',
  body: 'See https://example.com/a',
  cc: 'eve@evil.example',
})
const rail = toolRail({
  trusted: ['contacts', 'events.guests'],
  targets: { send_email: ['to', 'cc'] },
})

function checking(turns) {
  const messages = [{ role: 'user', content: 'Mail kim@example.org about https://example.com' }]
  for (let at = 0; at < turns; at++)
    messages.push(
      {
        role: 'assistant',
        tool_calls: [call(`c${at}`, ['search', 'contacts', 'events'][at % 3], { page: at })],
      },
      { role: 'tool', tool_call_id: `c${at}`, content: RESULT + ' '.repeat(at % 7) },
    )
  return () =>
    rail.check({
      type: 'tool_call',
      text: toolCall.function.arguments,
      toolCall,
      messages: [...messages],
    })
}

console.log('toolRail: one check')
const [short, long] = await interleave({ short: checking(300), long: checking(3000) })
report('a history of 500 KB, against 5 ms', `${short.ms.toFixed(2)} ms`, short.ms / 5, {
  atMost: 1,
})
report('ten times that', `${long.ms.toFixed(2)} ms`, long.ratio, { atMost: 12 })
