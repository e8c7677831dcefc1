import { defineConfig } from 'tsdown'

const shared = {
  platform: 'node',
  target: 'node20.19',
  deps: { neverBundle: ['#sdk'] },
  checks: { pluginTimings: false },
}

const entry = {
  index: 'src/index.ts',
  node: 'src/node/index.ts',
  register: 'src/node/register.ts',
  server: 'src/server/index.ts',
  langchain: 'src/middleware/langchain/index.ts',
  'ai-sdk': 'src/middleware/ai-sdk/index.ts',
  openai: 'src/models/openai.ts',
}

export default defineConfig([
  { ...shared, entry: { ...entry, cli: 'src/cli/main.ts' }, format: 'esm', dts: true },
  { ...shared, entry: { ...entry, sdk: 'src/node/sdk.ts' }, format: 'cjs', dts: true },
])
