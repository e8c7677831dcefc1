/** What agents really read, and what stands beside it that has to be found. */
import { createRails, piiRail, secretsRail } from 'railtrace'
import { expect, test } from 'vitest'

const rails = createRails({ input: [piiRail({ mask: true }), secretsRail({ mask: true })] })
const mask = async (text) => (await rails.checkTexts([text]))[0].content

test.each([
  'PASS: 12.34567',
  'PASS: localhost:8000 -> localhost:8000',
  "First pass: `greeting='hi'`",
  'but --password suffers from the same',
  'DB_PASSWORD is ignored',
  '"@inquirer/password": "^4.0.2"',
  'token: android.os.BinderProxy@4f1a9c2',
  "login(password='wrongpassword')",
  'POSTGRES_PASSWORD=postgres postgresql://postgres:postgres@db/app',
  'pyerfa 2.0.0.1',
  'PyERFA: 2.0.0.3',
  'brotlicffi-1.1.0.0-cp37',
  'Package_for_KB1~6.1.1.0',
  ').hexdigest()[\n    ::2\n]',
  '10.0.0.0/16 192.168.1.1 172.17.0.2 fe80::1 fd00::5',
  '<path d="M12 2 4242 4242 4242 4242 7z"/>',
  '<path d="m4.5 1.2c3.1-202.555.0143 2z"/>',
  'blk_-4242424242424242',
  '"Smartphone": "1801728041"',
  'Population +1 425 887 337[4]',
  'https://shop.example/dp?dib=eyJ2IjoiMSJ9.VDJYJk8yEHgISJyXFP7Z4JG1.Co8qXLbk-Peao31xHrcKq&tag=se',
])('%j stays as it is', async (text) => expect(await mask(text)).toBe(text))

test.each([
  ['user: kim pass: hunter22', 'user: kim pass: [PASSWORD]'],
  ['smtp:\n  pass: hunter22', 'smtp:\n  pass: [PASSWORD]'],
  ['DB_PASS: hunter22', 'DB_PASS: [PASSWORD]'],
  ['mysql --password bluebird -h db', 'mysql --password [PASSWORD] -h db'],
  ['The password is hunter22', 'The password is [PASSWORD]'],
  ['login from 2.0.0.1', 'login from [IP]'],
  ['peer 203.0.113.9 and 172.32.0.1', 'peer [IP] and [IP]'],
  ['"homePhone": "1801728041"', '"homePhone": "[PHONE]"'],
  ['1, 4242 4242 4242 4242', '1, [CARD]'],
])('%j becomes %j', async (text, masked) => expect(await mask(text)).toBe(masked))
