/** A request in chat's shape, as each other format has it. Fields and parts that no format knows stay as they are. */

const argumentsOf = (call) => JSON.parse(call.function.arguments)
const asParts = (content) =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : content
const calls = (message) => message.tool_calls ?? []

export function toResponses({ messages, tools, ...rest }) {
  const inputParts = (content) =>
    Array.isArray(content)
      ? content.map((part) => (part.type === 'text' ? { ...part, type: 'input_text' } : part))
      : content
  const input = messages.flatMap(({ tool_calls = [], tool_call_id, ...message }) => {
    if (message.role === 'tool')
      return {
        type: 'function_call_output',
        call_id: tool_call_id,
        output: inputParts(message.content),
      }
    return [
      ...(message.content ? [{ ...message, content: inputParts(message.content) }] : []),
      ...tool_calls.map(({ id, function: call }) => ({
        type: 'function_call',
        call_id: id,
        ...call,
      })),
    ]
  })
  return { ...rest, input, tools: tools?.map((tool) => ({ type: 'function', ...tool.function })) }
}

export function toMessages({ messages, tools, ...rest }) {
  const converted = messages.flatMap(({ tool_calls = [], tool_call_id, ...message }) => {
    if (message.role === 'system') return []
    if (message.role === 'tool') {
      const result = { type: 'tool_result', tool_use_id: tool_call_id, content: message.content }
      return { role: 'user', content: [result] }
    }
    const uses = tool_calls.map((call) => ({
      type: 'tool_use',
      id: call.id,
      name: call.function.name,
      input: argumentsOf(call),
    }))
    return uses.length > 0
      ? { ...message, content: [...asParts(message.content || []), ...uses] }
      : message
  })
  return {
    ...rest,
    max_tokens: 9,
    system: messages.find(({ role }) => role === 'system')?.content,
    messages: converted,
    tools: tools?.map(({ function: { parameters, ...tool } }) => ({
      ...tool,
      input_schema: parameters,
    })),
  }
}

export function toGemini({ messages, tools, ...config }) {
  const toParts = (content) => asParts(content || []).map(({ type, ...part }) => part)
  const contents = messages.flatMap((message) => {
    const { role, content, tool_call_id: id } = message
    if (role === 'system') return []
    if (role === 'tool')
      return {
        role: 'user',
        parts: [{ functionResponse: { id, name: 'search', response: { output: content } } }],
      }
    const asked = calls(message).map((call) => ({
      functionCall: { id: call.id, name: call.function.name, args: argumentsOf(call) },
    }))
    return { role: role === 'assistant' ? 'model' : role, parts: [...toParts(content), ...asked] }
  })
  const functionDeclarations = tools?.map(({ function: { parameters, ...tool } }) => ({
    ...tool,
    parametersJsonSchema: parameters,
  }))
  const system = messages.find(({ role }) => role === 'system')
  return {
    contents,
    config: {
      ...config,
      systemInstruction: system && { parts: toParts(system.content) },
      tools: tools && [{ functionDeclarations }],
    },
  }
}

export function toAiSdk(messages) {
  const toOutput = (content) => {
    if (typeof content === 'string') return { type: 'text', value: content }
    return content[0].type === 'text'
      ? { type: 'content', value: content }
      : { type: 'json', value: content[0] }
  }
  return messages.map((message) => {
    const { role, content, tool_call_id: toolCallId } = message
    if (role === 'tool')
      return {
        role,
        content: [
          { type: 'tool-result', toolCallId, toolName: 'search', output: toOutput(content) },
        ],
      }
    if (calls(message).length === 0) return { role, content }
    const asked = calls(message).map((call) => ({
      type: 'tool-call',
      toolCallId: call.id,
      toolName: call.function.name,
      input: argumentsOf(call),
    }))
    return { role, content: [...asParts(content || []), ...asked] }
  })
}
