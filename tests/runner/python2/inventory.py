# -*- coding: utf-8 -*-
"""A program in Python 2. inventory.txt holds what Python 2.7 prints for it."""
import cPickle, cStringIO, csv, gzip, hashlib, itertools, json, math, os.path, string, struct, sys, tarfile, types
import ConfigParser, Queue, StringIO, commands, subprocess, tempfile, urllib, urllib2
from itertools import izip

import numpy as np

import ledger
import shop.till

reload(sys)
sys.setdefaultencoding('utf-8')

print "-- print"
print 'a', 1,
print 'b'
print "ends a line\n",
print >>sys.stdout, 'to', "a file"
print(7 + 2) / 2
print('a', 'tuple')
print \
    `1 <> 2`, 0777, 10L
print

print "-- division"
print 7 / 2, -7 / 2, 7 / 2.0, True / 2, np.int32(7) / 2, (np.arange(4) / 2).tolist(), (np.ones(1) / 2).tolist()
print ledger.half(7), shop.till.half(7), math.ceil(2.5) / 2
calls = []
def place():
    calls.append(1)
    return 0
counts, grid = [9], np.arange(4)
same = grid
counts[place()] /= 2
grid[2:] /= 2
grid /= 1
print counts, len(calls), same.tolist(), same is grid

print "-- lists"
stock = {'tea': 3}
print range(2) + map(abs, [-2]) + filter(None, [0, 3]) + zip('a', 'b') + stock.keys() + stock.values() + stock.items()
print map(None, [1, 2], [3]), filter(str.isdigit, 'a1b2'), filter(None, (0, 1)), list(xrange(2)), list(izip('a', 'b'))
print list(stock.iteritems()), stock.itervalues().next(), stock.has_key('tea'), reduce(lambda a, b: a * b, [2, 3])
for name in stock.keys():
    del stock[name]
words = ['bb', 'a', 'ccc']
words.sort(lambda a, b: cmp(len(b), len(a)))
print stock, words, sorted(words, cmp=cmp, key=len), map(lambda (a, b): a + b, [(1, 2)])

print "-- numbers"
print round(2.5), round(-0.5), round(2.675, 2), round(1250, -2), long(3), sys.maxint > 2 ** 30, isinstance(1, (int, long))

print "-- strings"
tea = '茶'
print tea.decode('utf-8').encode('utf-8') + '!', len(unicode(tea, 'utf-8')), isinstance(tea, basestring), unichr(0x8336)
print '\xe8\x8c\xb6' == tea, '\xb2\xe8'.decode('gbk'), u'茶'.encode('gbk').encode('hex'), 'C:\users\Name', ur'\d\u0041'
print ord('\xff'), ord(chr(200)), string.join(['a', 'b'], '-'), string.letters[:2].lower(), type('') is types.StringType
print hashlib.md5('tea').hexdigest(), urllib.quote('a b'), commands.getoutput('echo hi'), urllib2.URLError.__name__
print subprocess.check_output(['echo', 'hi']).split('\n')

print "-- classes"
print sorted([ledger.Price(3), ledger.Price(1)])[0].cents, bool(ledger.Price(0)), (ledger.Price(9) / 2).cents
print list(ledger.Countdown(2)), len({ledger.Countdown(1): 1}), ledger.Price.tag, ledger.Shelf(a=1).keys()

print "-- statements"
try:
    raise ValueError, 'sold out'
except ValueError, error:
    pass
print error.message, list(ledger.pairs([1, 2, 3])), ledger.tabbed(3), ledger.late_global(), ledger.star()
exec "print 5 / 2"
scope = {}
exec "x = 9 / 2" in scope
print scope['x'], shop.till.rate(), shop.till.json.__name__, Queue.Queue().qsize()
answer = raw_input('name? ')
print answer, eval('7 / 2'), eval(' [1L]')[0]

print "-- files"
with open('numbers', 'w') as f:
    f.write('NUM' + struct.pack('<2f', 1.5, -0.1))
    f.write('\r\n\xc3\xa9\xff')
for mode in 'r', 'rb':
    with open('numbers', mode) as f:
        print f.read(3) == 'NUM', '%.2f %.2f' % struct.unpack('<2f', f.read(8)), map(ord, f.read()), f.read() == ''
    data = file('numbers', mode).read()
    print len(data), np.frombuffer(data[3:7], 'f').tolist(), np.fromstring(data[3:7], 'f').tolist(), ord(data[-1])
for protocol in 0, 2:
    with open('pickled', 'w') as f:
        cPickle.dump({tea: np.arange(3.0)}, f, protocol)
    print cPickle.load(open('pickled'))[tea].tolist(), cPickle.loads(open('pickled').read()).keys()[0]
with open('archive', 'w') as f:
    archive = tarfile.open(fileobj=f, mode='w')
    member = tarfile.TarInfo('list')
    member.size = 8
    archive.addfile(member, cStringIO.StringIO('a,b\nc,d\n'))
    archive.close()
with open('archive', 'r') as f:
    print [line.strip().split(',') for line in tarfile.open(fileobj=f).extractfile('list')]
with open('packed', 'w') as f:
    with gzip.GzipFile(fileobj=f, mode='w') as packed:
        packed.write('x y\n')
print gzip.GzipFile(fileobj=open('packed')).readline().split(' '), gzip.open('packed').read().split('\n')
with open('table', 'wb') as f:
    csv.writer(f).writerow([1, tea])
    print >>f, '2,b'
print list(csv.reader(open('table', 'rb')))[0][1], open('table', 'rU').readlines()[1:], isinstance(f, file)
with open('array', 'w') as f:
    np.save(f, np.arange(2))
    np.arange(2.0).tofile(f)
with open('array') as f:
    print np.load(f).tolist(), np.fromfile(f).tolist()
with open('text', 'w') as f:
    np.savetxt(f, [[1, 2]], delimiter=',')
with open('settings', 'wr') as f:
    json.dump([1], f)
print np.loadtxt(open('text'), delimiter=',').tolist(), json.load(open('settings')), os.path.exists('text')
settings = ConfigParser.SafeConfigParser()
settings.readfp(StringIO.StringIO('[shop]\nopen = 9\n'))
print settings.getint('shop', 'open')
with tempfile.NamedTemporaryFile() as f:
    f.write('passing')
    f.flush()
    sys.stdout.write(open(f.name, 'rb').read() + '\n')
