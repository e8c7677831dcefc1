/** Runs synchronous code of another library with `env` as the environment that it reads. */
export function withEnv<T>(env: NodeJS.ProcessEnv, run: () => T): T {
  const real = process.env
  process.env = env
  try {
    return run()
  } finally {
    process.env = real
  }
}
