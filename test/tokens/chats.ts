/** Whole conversations in each protocol, through the official clients, with a provider that reasons and holds turns. */
import { createRails, piiRail, secretsRail, toolRail } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { toArray } from '../support/fixtures.ts'
import { startRaw } from '../support/wire.ts'
import { anthropicOn, geminiOn, openaiOn } from '../wire/clients.ts'
import { chatReply, geminiReply, messagesReply, responsesReply } from '../wire/replies.ts'

export const readme = (more) => ({
  input: [piiRail({ restore: true }), secretsRail()],
  output: [secretsRail()],
  toolCall: [toolRail()],
  ...more,
})

const model = 'fake'
const NO_RETRY = { maxRetries: 0 }
const find = (list, type) => list.find((item) => item.type === type)

/**
 * For each protocol: a user's message, a tool's result, and the provider's reply. `send` gives the reply's
 * `text` and `call`, the `items` that go into the history, and the ID to continue from.
 */
const PROTOCOLS = {
  chat: {
    user: (content) => ({ role: 'user', content }),
    result: ({ id }, content) => ({ role: 'tool', tool_call_id: id, content }),
    reply({ thought, ...said }) {
      const reply = chatReply(said)
      if (!thought) return reply
      reply.body.choices[0].message.reasoning_content = thought
      const delta = { role: 'assistant', reasoning_content: thought }
      reply.events.unshift({ ...reply.events[0], choices: [{ index: 0, delta }] })
      return reply
    },
    async send(at, streams, { system, items, tools, ...more }) {
      const { completions } = openaiOn(at).chat
      const body = {
        model,
        messages: [...(system ? [{ role: 'system', content: system }] : []), ...items],
        tools: tools?.map((tool) => ({ type: 'function', function: tool })),
        ...more,
      }
      const reply = await (streams
        ? completions.stream(body, NO_RETRY).finalChatCompletion()
        : completions.create(body, NO_RETRY))
      const [{ message }] = reply.choices
      const [call] = message.tool_calls ?? []
      return {
        text: message.content ?? '',
        call: call && { id: call.id, input: JSON.parse(call.function.arguments) },
        items: [message],
      }
    },
  },
  responses: {
    user: (content) => ({ role: 'user', content }),
    result: ({ id }, output) => ({ type: 'function_call_output', call_id: id, output }),
    reply: ({ thought, signature, ...said }) =>
      responsesReply({
        ...said,
        before: [
          thought && {
            type: 'reasoning',
            id: 'rs_1',
            summary: [{ type: 'summary_text', text: thought }],
            encrypted_content: signature,
          },
        ],
      }),
    async send(at, streams, { system, items, tools, previous, ...more }) {
      const { responses } = openaiOn(at)
      const body = {
        model,
        instructions: system,
        input: items,
        tools: tools?.map((tool) => ({ type: 'function', ...tool })),
        previous_response_id: previous,
        ...more,
      }
      const reply = await (streams
        ? responses.stream(body, NO_RETRY).finalResponse()
        : responses.create(body, NO_RETRY))
      const call = find(reply.output, 'function_call')
      return {
        text: find(reply.output, 'message')?.content[0].text ?? '',
        call: call && { id: call.call_id, input: JSON.parse(call.arguments) },
        items: reply.output,
        id: reply.id,
      }
    },
  },
  messages: {
    user: (content) => ({ role: 'user', content }),
    result: ({ id }, content) => ({
      role: 'user',
      content: [{ type: 'tool_result', tool_use_id: id, content }],
    }),
    reply: ({ thought, signature, ...said }) =>
      messagesReply({
        ...said,
        before: [thought && { type: 'thinking', thinking: thought, signature }],
      }),
    async send(at, streams, { system, items, tools, previous, isHeld, ...more }) {
      const { messages } = anthropicOn(at)
      const thread = previous
        ? { type: 'continue', previous_message_id: previous }
        : isHeld && { type: 'create' }
      const body = {
        model,
        max_tokens: 9,
        system,
        messages: items,
        tools,
        ...(thread && { thread }),
        ...more,
      }
      const { content, id } = await (streams
        ? messages.stream(body, NO_RETRY).finalMessage()
        : messages.create(body, NO_RETRY))
      return {
        text: find(content, 'text')?.text ?? '',
        call: find(content, 'tool_use'),
        items: [{ role: 'assistant', content }],
        id,
      }
    },
  },
  gemini: {
    user: (text) => ({ role: 'user', parts: [{ text }] }),
    result: (_, output) => ({
      role: 'user',
      parts: [{ functionResponse: { name: 'search', response: { output } } }],
    }),
    reply({ thought, signature, ...said }) {
      const before = thought ? [{ text: thought, thought: true, thoughtSignature: signature }] : []
      // The calls of Gemini 2.5 have no IDs.
      return JSON.parse(
        JSON.stringify(geminiReply({ ...said, before })).replaceAll('"id":"call_1",', ''),
      )
    },
    async send(at, streams, { system, items, tools, ...more }) {
      const { models } = geminiOn(at)
      const config = {
        systemInstruction: system,
        tools: tools && [{ functionDeclarations: tools }],
        ...more,
      }
      const body = { model, contents: items, config }
      const chunks = streams
        ? await toArray(await models.generateContentStream(body))
        : [await models.generateContent(body)]
      const contents = chunks.map(({ candidates }) => candidates[0].content)
      const parts = contents.flatMap((content) => content.parts)
      const call = parts.find((part) => part.functionCall)?.functionCall
      return {
        text: parts.map(({ text, thought }) => (thought ? '' : text)).join(''),
        call: call && { input: call.args },
        items: contents,
      }
    },
  },
}

export const CHATS = Object.keys(PROTOCOLS).flatMap((protocol) =>
  [false, true].map((streams) => [protocol, streams]),
)
export const HELD_CHATS = CHATS.filter(([protocol]) => /responses|messages/.test(protocol))

/**
 * Starts a provider whose model answers `say(read)`, where `read` is all that it has been sent, as JSON. It may give
 * `text`, a `thought`, and the `input` of a call. `requests` has each body, with its `items`.
 */
export async function startChats(protocol, streams, say) {
  const { user, result, reply, send } = PROTOCOLS[protocol]
  const held = new Map()
  let count = 0
  const provider = await startRaw((body) => {
    const { previous_response_id, thread, messages, input, contents, ...settings } = body
    const items = messages ?? input ?? contents
    Object.assign(provider.requests.at(-1), { items, settings })
    const earlier = held.get(previous_response_id ?? thread?.previous_message_id) ?? []
    const said = say(JSON.stringify([settings, earlier, items]), body)
    if (said.status) return said
    count++
    const made = JSON.parse(
      JSON.stringify(reply({ signature: btoa(`signature ${count}`), ...said })).replace(
        /"(resp|msg|fc|rs|call)_1"/g,
        `"$1_${count}"`,
      ),
    )
    if (made.body.id)
      held.set(made.body.id, [...earlier, ...items, made.body.output ?? made.body.content])
    return made
  })

  /** One user's conversation. With `isHeld`, the provider has its earlier turns. */
  function open({ isHeld, apiKey, ...settings } = {}) {
    /** Each begins with a message of the user's. */
    const turns = []
    let previous
    async function go(fetch, item) {
      turns.at(-1).push(item)
      const answer = await send({ ...provider, fetch, apiKey }, streams, {
        ...settings,
        ...(isHeld ? { items: [item], previous } : { items: turns.flat() }),
        ...(protocol === 'messages' && { isHeld }),
      })
      turns.at(-1).push(...answer.items)
      previous = answer.id
      return answer
    }
    return {
      say: (fetch, text) => turns.push([]) && go(fetch, user(text)),
      answer: (fetch, call, text) => go(fetch, result(call, text)),
      dropFirst: () => turns[0].shift(),
      keepLast: (count) => turns.splice(0, turns.length - count),
    }
  }
  return { ...provider, open }
}

export const replica = (options = readme()) => guardFetch(createRails(options))
