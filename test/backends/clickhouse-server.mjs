// ClickHouse's own engine, behind as much of its HTTP interface as the client and the exporter use.
// node clickhouse-server.mjs CHDB_FOLDER DATA_FOLDER PASSWORD prints its port.
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'

const [chdb, folder, password] = process.argv.slice(2)
const { Session } = createRequire(join(chdb, 'package.json'))('chdb')
const session = new Session(join(folder, 'data'))
const quote = (text) => `'${text.replace(/['\\]/g, '\\$&')}'`
const MAX_FIELD = 128 * 1024
let queue = Promise.resolve()

async function run({ url, headers }, sent) {
  const type = headers['content-type']
  const form =
    type?.startsWith('multipart/') &&
    (await new Response(sent, { headers: { 'content-type': type } }).formData())
  const fields = [...new URL(url, 'http://localhost').searchParams, ...(form || [])]
  const {
    query = '',
    database = 'default',
    default_format = 'TSV',
    ...rest
  } = Object.fromEntries(fields)
  const body = form ? '' : sent
  if (fields.some(([, value]) => value.length > MAX_FIELD))
    throw new Error(
      'Code: 1000. DB::Exception: HTML Form Exception: Field value too long. (POCO_EXCEPTION)',
    )
  if (headers.authorization !== `Basic ${btoa(`default:${password}`)}`)
    throw new Error(
      'Code: 516. DB::Exception: default: Authentication failed: password is incorrect. (AUTHENTICATION_FAILED)',
    )
  session.query(`USE \`${database}\``)
  for (const [name, value] of Object.entries(rest))
    if (name.startsWith('param_')) session.query(`SET ${name} = ${quote(value)}`)
  const [, insert, format] = /^(INSERT INTO .*?) FORMAT (\w+)\s*$/s.exec(query) ?? []
  if (insert) writeFileSync(join(folder, 'rows'), body)
  const sql = insert
    ? `${insert} FROM INFILE ${quote(join(folder, 'rows'))} FORMAT ${format}`
    : query + body
  if (default_format === 'Native' && /^(?:SELECT|DESC)/.test(sql))
    return toNative(JSON.parse(session.query(sql, 'JSONColumnsWithMetadata')))
  return (await session.queryAsync(sql, { format: default_format })).bytes()
}

/** The exporter asks for a later revision of this format than the embedded engine writes. It reads only texts and the server's revision. */
function toNative({ meta, data, rows }) {
  const varint = (number) =>
    number < 128 ? [number] : [(number % 128) + 128, ...varint(number >> 7)]
  const text = (value) => [...varint(Buffer.byteLength(value)), ...Buffer.from(value)]
  const columns = meta.flatMap(({ name, type }) => [
    ...[name, type].flatMap(text),
    0,
    ...data[name].flatMap((value) =>
      type === 'String' ? text(value) : [...new Uint8Array(Uint32Array.of(value).buffer)],
    ),
  ])
  return Buffer.from([1, 0, 2, 255, 255, 255, 255, 0, meta.length, rows, ...columns])
}

const server = createServer(async (request, response) => {
  const body = await buffer(request)
  queue = queue
    .then(() => run(request, body))
    .then(
      (bytes) => response.end(bytes),
      ({ message }) => response.writeHead(/AUTHENTICATION/.test(message) ? 403 : 500).end(message),
    )
})
server.listen(process.env.PORT ?? 0, '127.0.0.1', () => console.log(String(server.address().port)))
