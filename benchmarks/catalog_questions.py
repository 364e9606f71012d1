"""How often an ordinary catalogue is asked a question: python -m benchmarks.catalog_questions

The headers are those of product tables in public code, none from a known platform. The 60 rows
under each are generated, with values that a language model judged typical of each column.
"""

import csv
import re
import tempfile
from pathlib import Path
from random import Random

from understudy_models.catalog.reading.reader import catalog_questions
from understudy_models.tables.inputs import Inputs

HEADERS = """\
id,name,price,stock
name,category,price,compareAtPrice,stock,rating,reviewCount,description,sku
PRODUCT_ID,PRODUCT_NAME,CATEGORY,PRICE,IN_STOCK,SUPPLIER_CODE
product_id,product_name,category,list_price,unit_cost
product_id,product_name,category,subcategory,unit_price,stock_qty
product_id,product_name,category,price,stock_quantity
product_id,product_name,category,quantity,upload_date,number_of_orders,status,user_shop_id,file_name
sku,name,description,price,quantity,min_stock,supplier_id
Id,SKU,Name,Description,Price,Stock,ProductTypeId,Image,Status
SKU,Name,Description,Price,Cost,In Stock,Qty in Stock,Image URL
sku,name,price,unit,size_label,image,category,species,quantity,active,in_stock,featured,price_confirmed
id,sku,name,description,price,stock,category,image_url,seo_slug
id,sku,name,price,compare_at_price,room,product_type,sizes,image_url,badge,vendor,status,featured
id,name,category,price,stock,discount,rating
ID,Name,Category,Price,Stock,Low Stock At,Active,Created At
id,name,category,price,stock,stock_amount,inventory_unit,description,unit_amount,unit_label
merchant_id,id,name,category,price,stock,description,emoji
product_id,name,category,price,stock,reserved,hardware_required
sku,title,brand,gender,size,condition,purchase_price,list_price,roi,quantity,bin,rack,sold_date,status
sku,manufacturer_sku,title,brand,cost,rrp,availability,quantity
sku,title,brand,model,submodel,year_start,year_end,type_code,price,source_url
sku,title,brand,category,size,color,condition,notes,price_cents,cost_cents,quantity,status
sku,title,brand,categories,price,stock,fitments
ProductID,ProductName,SupplierID,CategoryID,QuantityPerUnit,UnitPrice,UnitsInStock,UnitsOnOrder,Discontinued
"""
# The first pattern that is found in a header gives its values. Other columns have four words.
VALUES = {
    "^(in.stock|active|featured|discontinued)$|confirmed|required": ["1", "0"],
    "status": ["active", "active", "draft"],
    "availability": ["in stock", "out of stock"],
    "sold_date": ["", "2026-01-05", "2026-02-11"],
    "date|created": ["2026-01-05", "2026-02-11"],
    "perunit": [f"{n} boxes x {n + 8} bags" for n in range(30)],
    "price|cost|rrp|rating|roi": [f"{n}.50" for n in range(1, 90)],
    "stock|q.*ty|count|number|reserved|order|amount": [str(n) for n in range(20)],
    "year": [str(n) for n in range(2000, 2025)],
    "id$": [str(n) for n in range(1, 9)],
    "name|title|description|notes|fitments": [f"a few words about {n}" for n in range(500)],
    "image|url|slug|sku|model": [f"x-{n}" for n in range(500)],
}


def values_of(header: str) -> list[str]:
    found = (values for pattern, values in VALUES.items() if re.search(pattern, header.lower()))
    return next(found, ["alpha", "beta", "gamma", "delta"])


def main() -> None:
    random, asked = Random(1), 0
    with tempfile.TemporaryDirectory() as folder:
        for line in HEADERS.splitlines():
            header, path = line.split(","), Path(folder, "products.csv")
            ids = [name for name in header if re.fullmatch("(product_?)?id|sku", name.lower())]
            rows = [
                [f"{h}{n}" if h in ids else random.choice(values_of(h)) for h in header]
                for n in range(60)
            ]
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([header, *rows])
            if columns := [question.column for question in catalog_questions(Inputs(catalog=path))]:
                asked += 1
                print(f"{line[:50]}…: {', '.join(columns)}")
    print(f"{asked} of {len(HEADERS.splitlines())} catalogues are asked a question")


if __name__ == "__main__":
    main()
