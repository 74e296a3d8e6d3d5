from streamrules.data.block import Backlog as Backlog
