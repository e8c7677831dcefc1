import OpenAI from 'openai'
import { allow, createRails, patternRail, piiRail, secretsRail } from 'railtrace'
import { openaiModel } from 'railtrace/openai'

const both = [
  piiRail({ mask: true }),
  secretsRail(),
  patternRail({ name: 'words', patterns: { banned: ['forbidden'] } }),
  // Only a rail that may wait takes a slot.
  { name: 'waits', contextSize: 0, check: async () => allow() },
]
const checks = { input: both, output: both, toolCall: both, toolResult: both }
const model = openaiModel(new OpenAI({ apiKey: 'none' }), { model: 'instant' })

export default {
  model: createRails({ ...checks, model }),
  upstream: { rails: createRails(checks), upstream: { url: process.env.OPENAI_BASE_URL } },
  impatient: {
    rails: createRails(checks),
    upstream: { url: process.env.OPENAI_BASE_URL, idleTimeoutMs: 1000 },
  },
}
