import {
  currentUserTurnIndex,
  lastUserContent,
  rewriteUserMessage,
  serializePrompt,
  truncate,
} from 'railtrace'
import { expect, test } from 'vitest'
import { assistant, toolCall, user } from '../support/fixtures.ts'

const image = { type: 'image_url', image_url: { url: 'data:,' } }
const text = (text) => ({ type: 'text', text })

test('the current turn is the last user message that has content', () => {
  const messages = [
    user('a'),
    user([text('b'), image, text('c')]),
    assistant('d'),
    user(null),
    user(''),
  ]
  expect([currentUserTurnIndex(messages), lastUserContent(messages)]).toEqual([1, 'b\nc'])
  expect([currentUserTurnIndex([assistant('a')]), lastUserContent([])]).toEqual([undefined, ''])
})

test("a rewrite keeps other parts, and leaves the caller's messages alone", () => {
  const messages = [user([text('a'), image, text('b')])]
  const before = structuredClone(messages)
  expect(rewriteUserMessage(messages, 'new')).toEqual([user([text('new'), image])])
  expect(messages).toEqual(before)
  expect(() => rewriteUserMessage([assistant('a')], 'new')).toThrow(/no user message/)
})

test('a prompt is serialized with its tool fields', () => {
  const call = toolCall({})
  const messages = [
    user('hi'),
    assistant(null, [call]),
    { role: 'tool', content: 'ok', name: 'n', tool_call_id: 'call-1' },
  ]
  expect(serializePrompt(messages)).toBe(
    `user: hi\n\nassistant:  [tool_calls=${JSON.stringify([call])}]\n\ntool: ok [name=n, tool_call_id=call-1]`,
  )
})

test('truncate counts code points, and takes any value', () => {
  expect(truncate('😀😀😀', 2)).toBe('😀😀...')
  expect(truncate('😀😀', 2)).toBe('😀😀')
  expect(truncate('x'.repeat(201))).toHaveLength(203)
  expect([truncate({ a: 1 }), truncate({ a: 1n }), truncate(null)]).toEqual([
    '{"a":1}',
    '{ a: 1n }',
    'null',
  ])
})
