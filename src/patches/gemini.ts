import { currentContext } from '../context/manager.js'
import { readGeminiReply } from '../outcomes/gemini.js'
import { observe } from '../telemetry/observe.js'
import { withEnv } from '../util/env.js'
import { peek } from '../util/peek.js'
import { type Hook, ifPresent, type Library } from './patch.js'
import { observeModelCall, withoutIds } from './provider-call.js'

export const gemini = {
  name: '@google/genai',
  versions: { from: '1.0.0', below: '4' },
  methods({ GoogleGenAI, Models }) {
    // The classes that send requests are not exported. A client that never runs has one of each. With
    // the application's variables, making it could print a warning.
    const client = withEnv({}, () => new GoogleGenAI({ apiKey: 'none' }))
    return [
      // `generateContent` itself is a field of each instance.
      [Models.prototype, 'generateContentInternal', onModelCall],
      [Models.prototype, 'generateContentStreamInternal', onModelCall],
      [Object.getPrototypeOf(client.apiClient), 'apiCall', withoutIds],
      ...ifPresent(findBase(client.getNextGenClient?.()), '_do', withoutIds),
    ]
  },
} as const satisfies Library

const onModelCall: Hook = (call, models, [params]) => {
  const isVertex = peek(models, 'apiClient', 'clientOptions', 'vertexai')
  const source = isVertex ? 'gcp.vertex_ai' : 'gcp.gemini'
  const observer = observeModelCall(currentContext(), { model: peek(params, 'model') }, (piece) =>
    readGeminiReply(piece, source),
  )
  return observe(observer.context, call, observer)
}

function findBase(client: object | undefined): object | undefined {
  return client && Object.getPrototypeOf(Object.getPrototypeOf(client))
}
