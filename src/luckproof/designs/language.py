from luckproof.designs.script import LANGUAGE as LANGUAGE
