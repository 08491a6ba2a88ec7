"""The words of pydantic and of Python's JSON parser, which causes of rejection pass on.

Nothing reads these tuples. They put the sentences in the catalog, where a page finds them.
"""

from ctxdash.lib.i18n import gettext_noop

PYDANTIC = (
    gettext_noop("Field required"),
    gettext_noop("Input should be %(expected)s"),
    gettext_noop("Input should be a finite number"),
    gettext_noop("Input should be a valid boolean"),
    gettext_noop("Input should be a valid boolean, unable to interpret input"),
    gettext_noop("Input should be a valid datetime"),
    gettext_noop("Input should be a valid datetime, %(error)s"),
    gettext_noop("Input should be a valid datetime or date, %(error)s"),
    gettext_noop("Input should be a valid dictionary"),
    gettext_noop("Input should be a valid integer"),
    gettext_noop("Input should be a valid integer, got a number with a fractional part"),
    gettext_noop("Input should be a valid integer, unable to parse string as an integer"),
    gettext_noop("Input should be a valid list"),
    gettext_noop("Input should be a valid number"),
    gettext_noop("Input should be a valid number, unable to parse string as a number"),
    gettext_noop("Input should be a valid string"),
    gettext_noop("Input should be a valid string, unable to parse raw data as a unicode string"),
    gettext_noop("Input should be greater than %(limit)s"),
    gettext_noop("Input should be greater than or equal to %(limit)s"),
    gettext_noop("Input should be less than %(limit)s"),
    gettext_noop("Input should be less than or equal to %(limit)s"),
    gettext_noop("Unable to parse input string as an integer, exceeded maximum size"),
    gettext_noop("dates after 9999 are not supported as unix timestamps"),
    gettext_noop("dates before 0000 are not supported as unix timestamps"),
)

# In lower case, and without a last "at", as json_stream.py writes them.
JSON = (
    gettext_noop("expecting value"),
    gettext_noop("expecting ',' delimiter"),
    gettext_noop("expecting ':' delimiter"),
    gettext_noop("expecting property name enclosed in double quotes"),
    gettext_noop("illegal trailing comma before end of array"),
    gettext_noop("illegal trailing comma before end of object"),
    gettext_noop("invalid \\escape"),
    gettext_noop("invalid \\uxxxx escape"),
    gettext_noop("invalid control character"),
    gettext_noop("unterminated string starting"),
)
