import { patternRail } from 'railtrace'

export const ADDRESS = 'pat@example.com'
export const CARD = '4242 4242 4242 4242'
export const SECRET = ['sk', 'Zx81kQw7Lm42Vb90Rt55Yu'].join('-')
/** The default refusal. */
export const REFUSAL = "Sorry, I can't help with that."
export const WITHHELD = '[removed by a guardrail]'
/** A reply that fills more than one stream window. */
export const LONG = 'word '.repeat(100)
/** What `words` blocks and `pii` masks. */
export const RAW = new RegExp(`FORBIDDEN|${ADDRESS}`)

export const user = (content) => ({ role: 'user', content })
export const assistant = (content, tool_calls) => ({
  role: 'assistant',
  content,
  ...(tool_calls && { tool_calls }),
})
export const toolCall = (args, id = 'call-1', name = 'search') => ({
  id,
  type: 'function',
  function: { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) },
})
export const toolResult = (content, tool_call_id = 'call-1') => ({
  role: 'tool',
  tool_call_id,
  content,
})
/** A request that says one thing. */
export const saying = (content, rest) => ({ messages: [user(content)], ...rest })

export const words = (options) =>
  patternRail({ name: 'words', patterns: { banned: ['FORBIDDEN'] }, ...options })
export const pii = (options) =>
  patternRail({ name: 'pii', patterns: { email: /\w+@\w+\.\w+/ }, mask: true, ...options })

/** A pattern that leaves the text before an address, in any script. */
export const EMAIL = /[\p{sc=Latin}\d._%+-]{1,64}@[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){1,8}/iu
export const everyType = (rail) => ({
  input: [rail],
  output: [rail],
  toolCall: [rail],
  toolResult: [rail],
})

/** A promise that a test settles when it chooses. */
export function gate() {
  let open
  const opened = new Promise((resolve) => {
    open = resolve
  })
  return { opened, open }
}

export async function toArray(stream) {
  const items = []
  for await (const item of stream) items.push(item)
  return items
}

export async function* pieces(...chunks) {
  yield* chunks.flat()
}

/** Reads a guarded stream to its end. */
export async function drain(stream) {
  const events = await toArray(stream)
  const texts = events.filter(({ type }) => type === 'text').map(({ text }) => text)
  return { events, texts, text: texts.join(''), result: events.at(-1).result }
}
