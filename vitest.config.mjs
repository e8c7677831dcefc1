import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

const source = (path) => fileURLToPath(new URL(`src/${path}.ts`, import.meta.url))

// Tests in this process import the public entries from source. Child processes load the build.
const alias = [
  { find: '#libraries', replacement: source('detectors/libraries') },
  { find: /^railtrace$/, replacement: source('index') },
  { find: /^railtrace\/server$/, replacement: source('server/index') },
  { find: /^railtrace\/fetch$/, replacement: source('wire/fetch') },
  { find: /^railtrace\/openai$/, replacement: source('models/openai') },
  { find: /^railtrace\/(\S+)$/, replacement: source('middleware/$1/index') },
]

const PROCESSES = 'test/{e2e,node,traces}/*.test.ts'
// Loading the frameworks anew for each file would take a third of the time.
const SHARING = { isolate: false, setupFiles: 'test/support/each-file.ts' }

const project = (name, test) => ({
  resolve: { alias },
  test: { name, testTimeout: 60_000, hookTimeout: 120_000, ...test },
})

export default defineConfig({
  test: {
    // Many tests wait for a socket, a child process or a download, so there are more workers than cores.
    maxWorkers: '200%',
    projects: [
      project('main', {
        ...SHARING,
        include: ['test/**/*.test.ts'],
        exclude: [PROCESSES, 'test/{backends,install}/**'],
      }),
      project('processes', { ...SHARING, include: [PROCESSES] }),
      project('backends', { include: ['test/backends/*.test.ts'], fileParallelism: false }),
      project('install', {
        include: ['test/install/*.test.ts'],
        globalSetup: 'test/install/set-up.ts',
        testTimeout: 900_000,
        hookTimeout: 900_000,
      }),
    ],
  },
})
