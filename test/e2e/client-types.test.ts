/** An address in any text field of the clients' types is masked, or its request is refused, unless the field is listed here. */
import { createRails, piiRail } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { guardTransport } from 'railtrace/mcp'
import { expect, test } from 'vitest'
import { ADDRESS } from '../support/fixtures.ts'
import { sampleTypes } from '../support/type-walk.ts'
import { posting, toSse } from '../support/wire.ts'

const TYPES = `
  import type Anthropic from '@anthropic-ai/sdk'
  import type * as Google from '@google/genai'
  import type * as Mcp from '@modelcontextprotocol/sdk/types.js'
  import type OpenAI from 'openai'
  import type * as Beta from 'openai/resources/beta/responses/responses'
  type chat_request = OpenAI.ChatCompletionCreateParamsNonStreaming
  type chat_reply = OpenAI.ChatCompletion
  type chat_event = OpenAI.ChatCompletionChunk
  type responses_request = OpenAI.Responses.ResponseCreateParamsNonStreaming | Beta.ResponseCreateParamsNonStreaming
  type responses_reply = OpenAI.Responses.Response | Beta.BetaResponse
  type responses_event = OpenAI.Responses.ResponseStreamEvent | Beta.BetaResponseStreamEvent
  type messages_request = Anthropic.Beta.MessageCreateParamsNonStreaming
  type messages_reply = Anthropic.Beta.BetaMessage
  type messages_event = Anthropic.Beta.BetaRawMessageStreamEvent
  type gemini_request = {
    contents: (Google.Content & { role: 'user' } | Google.Content & { role: 'model' })[]
    systemInstruction?: Google.Content
    tools?: Google.Tool[]
    toolConfig?: Google.ToolConfig
    generationConfig?: Google.GenerationConfig
  }
  type gemini_reply = Omit<Google.GenerateContentResponse, 'sdkHttpResponse' | 'automaticFunctionCallingHistory' | 'text' | 'data' | 'functionCalls' | 'executableCode' | 'codeExecutionResult'>
  type gemini_event = gemini_reply
  type completion_update = OpenAI.Chat.ChatCompletionUpdateParams
  type conversation_update = OpenAI.Conversations.ConversationUpdateParams
  type store_update = OpenAI.VectorStoreUpdateParams
  type file_update = Omit<OpenAI.VectorStores.FileUpdateParams, 'vector_store_id'>
  type mcp_result = Mcp.ServerResult
  type mcp_message = Mcp.ServerNotification | Mcp.ServerRequest`

/** By protocol: its path, and the event that ends a stream. */
const PROTOCOLS = {
  chat: ['/chat/completions', { choices: [{ index: 0, delta: {}, finish_reason: 'stop' }] }],
  responses: ['/responses', { type: 'response.completed', response: {} }],
  messages: ['/messages', { type: 'message_stop' }],
  gemini: ['/models/m:generateContent', { candidates: [{ finishReason: 'STOP' }] }],
  completion: ['/chat/completions/c'],
  conversation: ['/conversations/c'],
  store: ['/vector_stores/s'],
  file: ['/vector_stores/s/files/f'],
}

/** By a key of an MCP result: the method that asks for it. */
const METHODS = {
  tools: 'tools/list',
  prompts: 'prompts/list',
  resources: 'resources/list',
  resourceTemplates: 'resources/templates/list',
  serverInfo: 'initialize',
  content: 'tools/call',
}

/** Why no rail reads a field, and the paths of which that is true. */
const UNREAD = {
  'It is an ID, or a term of the protocol.':
    /[._](?:id|model|mode|size|quality|background|role|type|mimeType)$|\.(?:conversation|container|system_fingerprint|obfuscation|createTime|modelVersion|prompt\.version|(?:start|end)Offset)$|\.container\.|\.usage\./,
  'It names a tool, a tool server or an agent, as the application or the provider has defined it.':
    /(?:function(?:_call|Call|Response)?|custom|(?:_call|_call_output|_request|tool_use)\)|messages\((?:system|developer|assistant|function)\))\.name$|\.(?:toolset|server|agent)_name$|\.tool_choice\b|\.definition\(\w+\)\.(?:url_sources\..*\.)?tools\b/,
  'It is a name in a definition. A mask would make the request invalid.':
    /_request\..*(?:(?:tools|skills|domain_secrets|json_schema|functions|functionDeclarations)(?:\(\w+\))?\.name|\(json_schema\)\.name|\.(?:server_label|allowed_tools|allowedFunctionNames|required|format|propertyOrdering))$/,
  "It is an MCP server's own state or name, which no model reads.":
    /^mcp_.*\.(?:progressToken|taskId|elicitationId|nextCursor|cursor|createdAt|lastUpdatedAt|protocolVersion|serverInfo\.(?:name|version)|(?:icons|capabilities)\..*)$/,
  'It is an image, a sound or another binary file, or its address.':
    /\.(?:image_url(?:\.url)?|file_data|file_url|fileUri)$|(?:audio|inlineData|\((?:base64|image|audio)\))\.data$|source\(url\)\.url$|\(image_generation_call\)\.result$/,
  'It is signed or encrypted.':
    /\.(?:thoughtSignature|continuationToken)$|\(redacted_thinking\)\.data$/,
  'The provider wrote it, and has to get it back as it came. It was checked as output.':
    /_request\..*(?:\((?:thinking|(?:server|mcp)_tool_\w+|\w+_tool_result|(?:web_search|file_search|code_interpreter|mcp|multi_agent)_call|program|mcp_approval_request)\)\.|contents\(model\)\.parts\.(?:executableCode|codeExecutionResult|toolCall|toolResponse)\.)/,
  'The provider needs it in order to reach another service.':
    /_request\..*tools\(mcp\)\.(?:authorization|headers|server_url)|_request\.mcp_servers|_request\.tools\.(?:mcpServers|retrieval|exaAiSearch|parallelAiSearch|googleMaps)\./,
  'It repeats the request, which has been checked.':
    /(?:^responses_reply|\.response)\.(?:instructions|prompt|tools|metadata|text|user|safety_identifier|prompt_cache_key)\b|\.stop_sequence$/,
  "It lists the application's own tools. Data rails get the list when it comes back in a request.":
    /_(?:reply|event).*\((?:mcp_list_tools|mcp_tool_listing|tool_search_output|additional_tools)\)\.tools\b/,
  'It spells out the text beside it, and is removed when a rail changes that.':
    /\.logprobs(?:Result)?\./,
  "It is the provider's own error or verdict.":
    /\.(?:error|moderation|modelStatus|promptFeedback)[.(]|_event\(error\)\./,
}

const pii = piiRail({ mask: true, entities: ['email'] })
const rails = createRails({ input: [pii], output: [pii], toolCall: [pii] })

async function receiveFromMcp(message) {
  const server = { send: async () => {} }
  const client = guardTransport(server, rails)
  const method = METHODS[Object.keys(METHODS).find((key) => message.result?.[key])] ?? 'other'
  await client.send({ jsonrpc: '2.0', id: 1, method, params: { name: 'tool' } })
  return new Promise((resolve) => {
    client.onmessage = (got) => resolve(JSON.stringify(got))
    server.onmessage({ jsonrpc: '2.0', ...message })
    // This one comes first if the other is dropped.
    server.onmessage({ jsonrpc: '2.0', method: 'notifications/last' })
  })
}

/** Whether the address in `sample` reaches the other side. */
async function passes(name, sample) {
  const [protocol, kind] = name.split('_')
  if (protocol === 'mcp')
    return (await receiveFromMcp(kind === 'result' ? { id: 1, result: sample } : sample)).includes(
      ADDRESS,
    )
  const isSent = kind === 'request' || kind === 'update'
  const [path, end] = PROTOCOLS[protocol]
  let sent = ''
  const fetch = guardFetch(rails, {
    async fetch(_, { body }) {
      sent = body
      if (kind !== 'event') return Response.json(kind === 'reply' ? sample : {})
      return new Response(toSse([sample, end]), {
        headers: { 'content-type': 'text/event-stream' },
      })
    },
  })
  const response = await fetch(
    `http://127.0.0.1${path}`,
    posting(isSent ? sample : { messages: [] }),
  )
  const got = await response.text()
  // A sample that railtrace cannot take at all would show nothing.
  expect(got, JSON.stringify(sample)).not.toMatch(/expected an array|upstream_error/)
  return (isSent ? sent : got).includes(ADDRESS)
}

test("each text in the clients' types is checked, or is listed with a reason", async () => {
  const unread = new Set()
  for (const [name, samples] of Object.entries(sampleTypes(TYPES, ADDRESS))) {
    expect(samples.length, name).toBeGreaterThan(name.endsWith('update') ? 0 : 10)
    for (const [path, sample] of samples) if (await passes(name, sample)) unread.add(name + path)
  }
  const reasons = Object.entries(UNREAD)

  expect([...unread].filter((path) => !reasons.some(([, paths]) => paths.test(path)))).toEqual([])
  expect(reasons.filter(([, paths]) => ![...unread].some((path) => paths.test(path)))).toEqual([])
}, 120_000)
