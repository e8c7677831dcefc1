/** What developers paste, and what a coding agent reads. */
import fc from 'fast-check'
import { createRails, patternRail, piiRail, secretsRail } from 'railtrace'
import { expect, onTestFinished, test } from 'vitest'
import { ADDRESS, assistant, CARD, drain, LONG, pieces, saying, user } from '../support/fixtures.ts'
import { API_KEYS, jwt, privateKey, random } from '../support/secrets.ts'

const BOTH = [piiRail({ mask: true }), secretsRail({ mask: true })]
const masked = async (text, input = BOTH) =>
  (await createRails({ input }).check(saying(text))).content
const HEX = '0123456789abcdef'

const PASSWORDS = [
  'DB_PASSWORD=%',
  'export PGPASSWORD="%"',
  'SMTP_PASS=%\r\nSMTP_PORT=25',
  'password = "%"',
  'val dbPassword: String = "%"',
  '{"user": "app", "password": "%"}',
  "['passwd' => '%']",
  'db:\n  password: %\n  port: 5432',
  '- name: DB_PASSWORD\n  value: %',
  '<password>%</password>',
  'Server=db;User Id=app;Password=%;Encrypt=true',
  'os.getenv("DB_PASSWORD", "%")',
  'source.setPassword("%");',
  'curl -s -u admin:% https://example.com',
  'mysql -h db -u root -p% shop',
  'psql --password % --host db',
  "CREATE USER app IDENTIFIED BY '%';",
  'My password is %.',
  'PASSWORD_DB=%',
  'password: |\n  %\nport: 1',
  '"password":\n    "%"',
  'password = """%"""',
  '**Password:** %',
  '| password | % |',
  'Passwort: %',
  'пароль: %',
  '密码：%',
  'requirepass %',
  'requests.get(url, auth=("admin", "%"))',
  'HTTPBasicAuth("admin", "%")',
  'redis-cli -h db -a % ping',
  'mongosh -u app -p % shop',
  'sqlcmd -U sa -P %',
].map((place) => [place, 'PASSWORD'])
const KEYS = [
  'DATADOG_API_KEY=%',
  'STORAGE_KEY=%',
  'const authToken = `%`',
  '{"client_secret":"%"}',
  'x-api-key: %',
  'https://example.com/data?access_token=%&page=2',
  'deploy --token %',
  'process.env.API_KEY || "%"',
  'API_KEY_OPENAI=%',
  'DNKEY_TOKEN=%',
  'setx API_KEY "%"',
  'setenv API_TOKEN %',
  '#define API_KEY "%"',
  'aws configure set aws_secret_access_key %',
  'Cookie: theme=dark; sessionid=%; a=b',
].map((place) => [place, 'API_KEY'])

test.each([...PASSWORDS, ...KEYS])(
  'the value in %j is masked, whole and streamed',
  async (place, label) => {
    for (const value of [random(20), random(32, HEX)]) {
      const [text, expected] = [value, `[${label}]`].map((put) => place.replace('%', put))
      expect(await masked(text)).toBe(expected)
      expect(await masked(JSON.stringify({ file: text }))).toBe(JSON.stringify({ file: expected }))
      const source = pieces([...`${LONG}${text}\n${LONG}`])
      const streamed = await drain(createRails({ output: BOTH }).stream(saying('hi', { source })))
      expect(streamed.text).toBe(`${LONG}${expected}\n${LONG}`)
    }
  },
)

test.each([
  '=k7Qz!x2Rv9#Lm4w',
  'pW6yV5tLs2Kx9q(',
  '[k7Q|z!x2Rv9#Lm4w>',
  './k7Q^z!x2Rv9#Lm4w',
  'k7Q;bL=x2Rv9#Lm4w',
  'k7Qz};x2Rv9#Lm4w',
])('the generated password %s is masked, though it has the signs of code', async (password) => {
  for (const form of ['DB_PASSWORD=%\nA=1', 'db:\n  password: %\n', '{"password": "%"}']) {
    const [text, expected] = [password, '[PASSWORD]'].map((value) => form.replace('%', value))
    const source = pieces([...text])
    const streamed = await drain(createRails({ output: BOTH }).stream(saying('hi', { source })))
    expect([await masked(text), streamed.text]).toEqual([expected, expected])
  }
})

test.each([
  ['DB_PASSWORD=sunshine', 'DB_PASSWORD=[PASSWORD]'],
  ['DB_PASSWORD="correct horse battery"', 'DB_PASSWORD="[PASSWORD]"'],
  [`TOKEN=${random(500)}== ok`, 'TOKEN=[API_KEY] ok'],
  ['password = "gmgzseidqf"', 'password = "[PASSWORD]"'],
  ['password: hunter2', 'password: [PASSWORD]'],
  ['password: =hunter2', 'password: [PASSWORD]'],
  ['password = "ndldIUcGyV"', 'password = "[PASSWORD]"'],
  [`DB_PASSWORD=a<b${random(9)} ok`, 'DB_PASSWORD=[PASSWORD] ok'],
  [`DB_PASSWORD=${random(9)}\\k<${random(9)}`, 'DB_PASSWORD=[PASSWORD]'],
  [`DB_PASSWORD=%${random(12)}`, 'DB_PASSWORD=[PASSWORD]'],
  [`<td>DB_PASSWORD=${random(12)}</td>`, '<td>DB_PASSWORD=[PASSWORD]</td>'],
  ["password = 'Tr0ub4dor&3'", "password = '[PASSWORD]'"],
  [`${CARD}, exp 12/29, CVV: 737`, '[CARD], exp 12/29, CVV: [CARD]'],
  ['{"cardCvc": 7373}', '{"cardCvc": "[CARD]"}'],
  ['the security code is 737.', 'the security code is [CARD].'],
  ['9792 0200 0000 0001, 6200000000000000000, 3530 1113 3330 0000 001', '[CARD], [CARD], [CARD]'],
  [
    'SSN 536-221845, ssn: 53622-1845, SS# 536 - 22 - 1845',
    'SSN [US_SSN], ssn: [US_SSN], SS# [US_SSN]',
  ],
])('%s is masked', async (text, expected) => {
  expect(await masked(text)).toBe(expected)
})

test.each(
  [
    ['gh', 's_123456_', jwt(300)],
    [random(52), 'JQQ', 'J9', random(27)],
    ['bedrock-api', '-key-', random(130), '='],
    ['A', 'Q.', random(50)],
    ['xo', 'xc-1234567890-', random(40)],
    ['sk', '-lf-', [8, 4, 4, 4, 12].map((length) => random(length, HEX)).join('-')],
    ['abc8', 'Q~', random(34)],
    [random(14), '.atlas', 'v1.', random(67)],
    ['hooks.slack', '.com/triggers/', random(50)],
    ['AGE-SECRET', '-KEY-1', random(58, 'QPZRY9X8GF2TVDW0')],
  ].map((parts) => [parts.slice(0, -1).join('').slice(-20), parts.join('')]),
)('a key with %s is masked whole', async (_, key) => {
  expect(await masked(`Use ${key} now`)).toBe('Use [API_KEY] now')
})

test.each([
  'connect ECONNREFUSED 127.0.0.1:5432, listen 0.0.0.0 and [::1], mask 255.255.255.0, 169.254.0.1',
  'Co-Authored-By: A Bot <noreply@example.com>; order 536-221845 to 53622-1845',
  'password = getPassword()\npassword: string\npassword: user.password,\npassword = new_password2',
  'const token = await fetchAccessToken(scope); apiKey: config.apiKey; secret: SecretStr',
  'DB_PASSWORD=\nDB_PASSWORD=$DB_PASS\nDB_PASSWORD=$(cat file)\nDB_PASSWORD=<yours>\nDB_PASSWORD=changeme',
  'password: "{{ vault_password }}"\nAPI_KEY=your-api-key-here\npassword: "********"\npassword: null',
  'login --password-stdin --password --verbose; docker run -u 1000:1000 -u node:staff; PWD=/home/app',
  '{"password": "Enter your password", "newPassword": "Passwort", "max_tokens": 40961234567890123}',
  `{"nextPageToken": "${random(40)}", "idempotency_key": "${random(30)}", "publicKey": "${random(44)}"}`,
  'PASSWORD_MIN_LENGTH=12345678 PRIVATE_KEY=/etc/ssl/key.pem bypass=enabled1 TOKEN_URL=https://example.com/t',
  `${['AKIA', 'IOSFODNN7EXAMPLE'].join('')} Bearer XXXXXXXXXXXX Authorization: Bearer XXXXXXXXXXXX`,
  'password: "aaaaaaaa"',
  'password: ctx.req.dbCfg?.pw,\npassword: "$(PG_PW_v2_a1)"\nDB_PASSWORD=./k8s/db/v2/PW.txt',
  'if (DB_PASSWORD==expected1) return {password:(0,r.Z)(e,t1),x:n.Q}',
  'password: ENC[AES256_GCM,data:k7Qzx2Rv9Lm4w,iv:Xp3Zt8]\npassword: k7Qzx2...Rv9Lm4w',
  'hf_downloadModelWeightsFromRemoteMirror()',
  'if (this.skipAuth || !this._useSigV4) tests pass: 100/100; the password is 8-character or more',
  `KEY_ID=${random(20)} PASSWORD_HASH=${random(40)} SECRET_NAME=prod-db-2 API_KEY_HEADER=X-Api-Key`,
  'password: Option<String>, token: Promise<Token2>, DB_PASSWORD=%DB_PASS% password: vault:db/main#pw',
  '| password | The password of the user |\npassword:\n  minLength: 12\n  value2: true',
])('nothing is found in %j', async (text) => {
  expect(await masked(text)).toBe(text)
})

const [RED, PLAIN] = ['\x1b[01;31m\x1b[K', '\x1b[m']
const KEY = API_KEYS[4]

test.each([
  [`${RED}${KEY}${PLAIN}`, `${RED}[API_KEY]${PLAIN}`],
  [`${RED}${ADDRESS}${PLAIN} ${RED}${CARD}`, `${RED}[EMAIL]${PLAIN} ${RED}[CARD]`],
  [`DB_${RED}PASSWORD${PLAIN}=${random(20)}`, `DB_${RED}PASSWORD${PLAIN}=[PASSWORD]`],
  [`${RED}ghp_${PLAIN}${API_KEYS[3].slice(4)}x`, `${RED}[API_KEY]`],
  [CARD.replaceAll(' ', `${PLAIN} ${RED}`), '[CARD]'],
  [`b'\\x1b[32m${KEY}\\x1b[0m'`, "b'\\x1b[32m[API_KEY]\\x1b[0m'"],
  ['pat\u200b@exam\u00adple.com \u202a4242\u200b4242\u200b4242\u200b4242', '[EMAIL] \u202a[CARD]'],
  ['GET /a?to=pat%40example.com&q=mail%20pat@example.com', 'GET /a?to=[EMAIL]&q=mail%20[EMAIL]'],
  [`?c=${encodeURIComponent(`"${CARD}" ${KEY}`)}`, '?c=%22[CARD]%22%20[API_KEY]'],
  [`?next=%2Fa%3Fpassword%3D${random(20)}`, '?next=%2Fa%3Fpassword%3D[PASSWORD]'],
  [`postgres://app:a%2Fb%20${random(9)}@db/a`, 'postgres://app:[PASSWORD]@db/a'],
  ["LIKE '%4000056655665556%'", "LIKE '%[CARD]%'"],
  ['<b>pat&#64;example.com</b> 4242&nbsp;4242&nbsp;4242&nbsp;4242', '<b>[EMAIL]</b> [CARD]'],
  [
    `&quot;password&quot;: &quot;${random(20)}&quot;`,
    '&quot;password&quot;: &quot;[PASSWORD]&quot;',
  ],
])('%j, as a terminal, a log or a page has it, is masked', async (text, expected) => {
  expect(await masked(text)).toBe(expected)
  expect(await masked(JSON.stringify([text]))).toBe(JSON.stringify([expected]))
  const rails = createRails({ output: BOTH })
  for (let shift = 0; shift < 200; shift += 13) {
    const around = (inner) => `${LONG.slice(shift)}${inner} ${LONG}`
    const streamed = await drain(rails.stream(saying('hi', { source: pieces([...around(text)]) })))
    expect(streamed.text).toBe(around(expected))
  }
})

const own = (pattern) => patternRail({ name: 'own', patterns: { pattern } })

test.each([
  /(\w+\.?)+@corp\.com/,
  /(a+)+$/,
  /^(\w+\s?)*$/,
  /(\w|\d)+x/,
  /(a|aa)+$/,
  /(?:.*a){20}!/,
  /(\w{1,30} ?){1,30}!/,
])('%s is refused at construction', (pattern) =>
  expect(() => own(pattern)).toThrow(/patterns\.pattern\[0\]: .* could freeze the process/),
)

test.each([
  /(\w+\.)*\w+@corp\.com/,
  /(?:\d[ -]?){13,19}/,
  /"(?:[^"\\]|\\.)*"/,
  /(?:\d{4})+x/,
  /(cat|car|cart)+s/,
  /\p{L}+\d/v,
])('%s is accepted', (pattern) => expect(own(pattern).name).toBe('own'))

test('a pattern that takes too long on a text fails closed', async () => {
  const result = await createRails({ input: [own(/\w+\w+\w+@/)] }).check(saying('a'.repeat(20_000)))
  expect(result).toMatchObject({ status: 'blocked', failed: true })
})

test.each([
  ['one long message', [user(LONG.repeat(2000))]],
  [
    'many short ones',
    Array.from({ length: 1000 }, (_, at) => [user(LONG + at), assistant('Yes.')])
      .flat()
      .slice(0, -1),
  ],
])('the event loop has turns while %s are checked', async (_, messages) => {
  let [turns, next] = [0, undefined]
  const count = () => void (next = setImmediate(() => count(turns++)))
  count()
  onTestFinished(() => clearImmediate(next))
  await createRails({ input: BOTH }).check({ messages })
  expect(turns).toBeGreaterThan(5)
})

test.each([
  ['prose', LONG],
  ['Chinese', '订单已于周二发货。'],
  ['minified code', 'f(a,b);'],
  ['base64', 'QUJD'],
])(
  'a long text of %s gets the masks that its parts get, wherever it is sliced',
  async (_, filler) => {
    const values = [
      ADDRESS,
      CARD,
      API_KEYS[0],
      privateKey(100),
      jwt(40_000),
      `password: "${random(20)}"`,
    ]
    // In a request, a value that was missed here would still be hidden as a copy of one that was found.
    const rails = createRails({ output: BOTH })
    const inReply = async (content) =>
      (await rails.check({ messages: [{ role: 'assistant', content }] })).content
    const short = await Promise.all(values.map(inReply))
    expect(short.filter((mask, at) => mask === values[at])).toEqual([])
    const forms = [
      (texts) => texts.join(' '),
      (texts) => texts.join('。'),
      (texts) => JSON.stringify(texts),
      (texts) => JSON.stringify([texts.join(' é\n')]),
    ]
    const property = fc.asyncProperty(
      fc.nat(values.length - 1),
      fc.nat(2000),
      fc.constantFrom(...forms),
      async (at, shift, form) => {
        const around = (value) =>
          form([''.padEnd(130_000 + shift, filler), ...Array(at === 4 ? 2 : 40).fill(value), LONG])
        for (const mask of [masked, inReply])
          expect((await mask(around(values[at]))) === around(short[at])).toBe(true)
      },
    )
    await fc.assert(property, { seed: 30, numRuns: 35 })
  },
)
