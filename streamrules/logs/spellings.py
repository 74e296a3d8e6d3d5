from streamrules.data.times import EXCEL as EXCEL
from streamrules.data.times import EXCEL_1970 as EXCEL_1970
from streamrules.data.times import MONTHS as MONTHS
