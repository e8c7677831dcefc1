import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { saying } from '../support/fixtures.ts'
import { freePort } from '../support/listen.ts'
import { startServe } from '../support/serve.ts'

const BARE = "import { createRails } from 'railtrace'; export default createRails()"

test('HTTPS_PROXY is honoured', async () => {
  const tunnels = []
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url)
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n')
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void proxy.close())
  const host = `127.0.0.1:${await freePort()}`
  const server = await startServe(
    BARE,
    { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`, OTEL_TRACES_EXPORTER: 'none' },
    ['--upstream', `https://${host}/v1`],
  )
  await expect(server.chat.create(saying('hi'))).rejects.toMatchObject({ status: 502 })
  expect([tunnels, (await server.stop()).stderr]).toEqual([[host], ''])
})
