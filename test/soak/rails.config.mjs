import OpenAI from 'openai'
import { createRails, patternRail, piiRail, secretsRail } from 'railtrace'
import { openaiModel } from 'railtrace/openai'

const both = [
  piiRail({ mask: true }),
  secretsRail(),
  patternRail({ name: 'words', patterns: { banned: ['forbidden'] } }),
]
const checks = { input: both, output: both, toolCall: both, toolResult: both }
const model = openaiModel(new OpenAI({ apiKey: 'none' }), { model: 'instant' })

export default {
  model: createRails({ ...checks, model }),
  upstream: { rails: createRails(checks), upstream: { url: process.env.OPENAI_BASE_URL } },
}
