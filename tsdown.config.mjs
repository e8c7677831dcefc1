import { defineConfig } from 'tsdown'

// As a package, Zod's many files take a fifth of the time that `railtrace/register` needs to start.
// The second is JSON, which an application's bundler may not follow. The third has no CommonJS build.
const BUNDLED = ['zod', 'tlds', 'unbash']

const shared = {
  platform: 'node',
  target: 'node20.19',
  deps: { neverBundle: ['#sdk', '#libraries'], alwaysBundle: BUNDLED },
  copy: [
    ...BUNDLED.map((name) => ({
      from: `node_modules/${name}/LICENSE`,
      to: `dist/licenses/${name}`,
    })),
    // The package has 40 MB beside these maps, and a native dependency.
    { from: 'node_modules/pdfjs-dist/cmaps', to: 'dist' },
  ],
  checks: { pluginTimings: false },
}

const entry = {
  index: 'src/index.ts',
  node: 'src/node/index.ts',
  register: 'src/node/register.ts',
  fetch: 'src/wire/fetch.ts',
  server: 'src/server/index.ts',
  langchain: 'src/middleware/langchain/index.ts',
  'ai-sdk': 'src/middleware/ai-sdk/index.ts',
  mcp: 'src/middleware/mcp/index.ts',
  openai: 'src/models/openai.ts',
}

export default defineConfig([
  { ...shared, entry: { ...entry, cli: 'src/cli/main.ts' }, format: 'esm', dts: true },
  {
    ...shared,
    entry: { ...entry, sdk: 'src/node/sdk.ts', libraries: 'src/detectors/libraries.ts' },
    format: 'cjs',
    dts: true,
  },
])
