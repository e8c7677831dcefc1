import { createKeyv } from '@keyv/valkey'
import { createRails, piiRail, secretsRail, toolRail } from 'railtrace'

const { UPSTREAM, VALKEY_PORT } = process.env
const rails = createRails({
  input: [piiRail({ restore: true }), secretsRail()],
  output: [secretsRail()],
  toolCall: [toolRail()],
  store: VALKEY_PORT ? createKeyv(`redis://127.0.0.1:${VALKEY_PORT}`) : undefined,
})

export default { only: { rails, upstream: { url: UPSTREAM } } }
